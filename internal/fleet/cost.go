package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// phaseOf returns nothing for a host that has no machine, or is out of reach and so of no use to anyone.
func phaseOf(h *record.Host) model.Phase {
	switch {
	case h.State == "" || h.State == model.HostTerminated || h.State == model.HostUnreachable:
		return ""
	case h.Busy():
		return model.PhaseBusy
	case h.State == model.HostIntent || h.State == model.HostBooting:
		return model.PhaseBooting
	case h.State == model.HostRunning && !h.Draining:
		return model.PhaseIdle
	}
	return model.PhaseDraining
}

// accrue closes a host's account up to now. It comes before every change to its state, work or drain.
func (c change) accrue(h *record.Host) {
	if !hadMachine(h) {
		return
	}
	addHostTime(c.Costs, h, cmp.Or(h.AccountedAt, h.CreatedAt), c.Now)
	h.AccountedAt = c.Now
}

// hadMachine is false until a launch is known to have worked. The time until then is entered once it is.
func hadMachine(h *record.Host) bool { return h.MachineID != "" || !h.JoinedAt.IsZero() }

func addHostTime(costs store.Costs, h *record.Host, from, to time.Time) {
	phase := phaseOf(h)
	if phase == "" || !from.Before(to) {
		return
	}
	parts, whole := map[string]model.CPU{}, model.CPU(0)
	for i := range h.Work {
		if a := &h.Work[i]; !a.Idle {
			parts[a.User], whole = parts[a.User]+a.Resources.CPUs, whole+a.Resources.CPUs
		}
	}
	if whole == 0 {
		parts, whole = map[string]model.CPU{"": 1}, 1
	}
	for hour := from.Truncate(time.Hour); hour.Before(to); hour = hour.Add(time.Hour) {
		seconds := (min(to.Sub(hour), time.Hour) - max(from.Sub(hour), 0)).Seconds()
		for user, part := range parts {
			share := seconds * float64(part) / float64(whole)
			key := store.CostKey{Hour: hour.UTC(), Pool: h.Pool, Size: h.Size, User: user, Phase: phase}
			costs.Add(key, store.Spent{Seconds: share, Cost: share * h.Price / time.Hour.Seconds()})
		}
	}
}

// books returns all host time since an hour, up to this moment.
func (f *Fleet) books(ctx context.Context, since time.Time, hourly bool) (costs store.Costs, err error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return nil, err
	}
	since = since.Truncate(time.Hour)
	err = f.store.Consistently(ctx, func(ctx context.Context) error {
		if costs, err = f.store.Costs(ctx, since, hourly); err != nil {
			return err
		}
		hosts, err := f.store.LiveHosts(ctx, slices.Collect(maps.Keys(settings.Pools))...)
		for i := range hosts {
			h := &hosts[i]
			from := cmp.Or(h.AccountedAt, h.CreatedAt)
			if from.Before(since) {
				from = since
			}
			if hadMachine(h) {
				addHostTime(costs, h, from, time.Now())
			}
		}
		return err
	})
	return costs, err
}

// Costs reports host time and its price.
func (f *Fleet) Costs(ctx context.Context, query model.CostQuery) ([]model.Cost, error) {
	books, err := f.books(ctx, query.Since, false)
	by := func(field, value string) string {
		if slices.Contains(query.By, field) || len(query.By) == 0 && field == "pool" {
			return value
		}
		return ""
	}
	pools, rows := strings.Split(query.Pool, ","), map[[3]string]model.Cost{}
	for key, spent := range books {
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
