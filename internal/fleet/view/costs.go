package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Costs reads host time and its price.
type Costs struct{ source }

// hostTime returns all host time since an hour, up to this moment.
func (v *Costs) hostTime(ctx context.Context, since time.Time, hourly bool) (costs store.Costs, err error) {
	settings, err := v.fleet.Settings.Get(ctx)
	if err != nil {
		return nil, err
	}
	since = since.Truncate(time.Hour)
	err = v.db.ReadSnapshot(ctx, func(ctx context.Context) error {
		if costs, err = v.db.History.Costs(ctx, since, hourly); err != nil {
			return err
		}
		hosts, err := v.db.Hosts.Live(ctx, slices.Collect(maps.Keys(settings.Pools))...)
		for i := range hosts {
			fleet.AddUnbookedTime(costs, &hosts[i], since, v.clock.Now())
		}
		return err
	})
	return costs, err
}

// Report reports host time and its price.
func (v *Costs) Report(ctx context.Context, query model.CostQuery) ([]model.Cost, error) {
	entries, err := v.hostTime(ctx, query.Since, false)
	by := func(field, value string) string {
		if slices.Contains(query.By, field) || len(query.By) == 0 && field == "pool" {
			return value
		}
		return ""
	}
	pools, rows := strings.Split(query.Pool, ","), map[[3]string]model.Cost{}
	for key, spent := range entries {
		if query.Pool != "" && !slices.Contains(pools, key.Pool) {
			continue
		}
		group := [3]string{by("pool", key.Pool), by("size", key.Size), by("user", key.User)}
		row, known := rows[group]
		if !known {
			row = model.Cost{Pool: group[0], Size: group[1], User: group[2], Seconds: map[model.Phase]float64{}, Costs: map[model.Phase]float64{}}
		}
		row.Seconds[key.Phase] += spent.Seconds
		row.Costs[key.Phase] += spent.Cost
		row.Total += spent.Cost
		rows[group] = row
	}
	report := slices.AppendSeq([]model.Cost{}, maps.Values(rows))
	slices.SortFunc(report, func(a, b model.Cost) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Size, b.Size), cmp.Compare(a.User, b.User))
	})
	return report, err
}
