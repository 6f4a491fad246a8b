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
	report, last := costReport{By: "pool"}, day
	groups, ranges := []string{"pool", "size", "user"}, []time.Duration{day, 7 * day, 30 * day}
	if slices.Contains(groups, v.r.Form.Get("by")) {
		report.By = v.r.Form.Get("by")
	}
	if i := slices.IndexFunc(ranges, func(r time.Duration) bool { return spanName(r) == v.r.Form.Get("range") }); i >= 0 {
		last = ranges[i]
	}
	for _, by := range groups {
		report.Groups = append(report.Groups, choice{Name: "by " + by, Link: v.with("by", by), Chosen: by == report.By})
	}
	for _, r := range ranges {
		report.Ranges = append(report.Ranges, choice{Name: spanName(r), Link: v.with("range", spanName(r)), Chosen: r == last})
	}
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
