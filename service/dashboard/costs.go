package dashboard

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/model"
)

func (d *dashboard) askCosts(v *visit, last time.Duration, by string) func() (*[]model.Cost, error) {
	return d.costs.ask(v.ctx, last.String()+" "+by, func(ctx context.Context) ([]model.Cost, error) {
		return d.View.Costs.Report(ctx, model.CostQuery{By: []string{by}, Since: time.Now().Add(-last)})
	})
}

type costReport struct {
	By             string
	Groups, Ranges []choice
	Ready          bool
	Rows           []costRow
	Total          costRow
}

type costRow struct {
	Name                          string
	Cost, Seconds                 float64
	Busy, Idle, Booting, Draining float64 // seconds
}

func (r *costRow) add(cost model.Cost) {
	r.Cost += cost.Total
	r.Busy += cost.Seconds[model.PhaseBusy]
	r.Idle += cost.Seconds[model.PhaseIdle]
	r.Booting += cost.Seconds[model.PhaseBooting]
	r.Draining += cost.Seconds[model.PhaseDraining]
	r.Seconds = r.Busy + r.Idle + r.Booting + r.Draining
}

// Used is the part of the time that ran users' tasks.
func (r costRow) Used() float64 { return r.Busy / cmp.Or(r.Seconds, 1) }

func (d *dashboard) costList(v *visit) error {
	const day = 24 * time.Hour
	var report costReport
	var last time.Duration
	report.By, report.Groups = choose(v, "by", "by ", []string{"pool", "size", "user"}, func(by string) string { return by })
	last, report.Ranges = choose(v, "range", "", []time.Duration{day, 7 * day, 30 * day}, spanName)
	costs, err := d.askCosts(v, last, report.By)()
	if err != nil {
		return err
	}
	if report.Ready = costs != nil; report.Ready {
		for _, cost := range *costs {
			row := costRow{Name: cmp.Or(cost.Pool, cost.Size, cost.User)}
			row.add(cost)
			report.Total.add(cost)
			report.Rows = append(report.Rows, row)
		}
	}
	slices.SortStableFunc(report.Rows, func(a, b costRow) int { return cmp.Compare(b.Cost, a.Cost) })
	return d.show(v, "costs", "Costs", report)
}
