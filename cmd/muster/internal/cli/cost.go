package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

type costFlags struct {
	query model.CostQuery
	since model.Duration
}

func newCostCommand() *cobra.Command {
	var f costFlags
	cmd := addJSONFlag(&cobra.Command{
		Use:   "cost",
		Short: "Report what hosts have cost, and on what their time went",
		Long: `Report what hosts have cost, and on what their time went.

Amounts are in the currency of the sizes' prices. Busy time is split among the users on a host, by their CPUs.
Booting, idle and draining time has no user.`,
		Example: `  muster cost --since 24h
  muster cost --pool linux --by size,user --json`,
		Args: cobra.NoArgs,
		RunE: withClient(f.run),
	})
	flags := cmd.Flags()
	flags.StringSliceVar(&f.query.By, "by", []string{"pool"}, "`fields` to group by, with commas between them: pool, size, user")
	flags.StringVar(&f.query.Pool, "pool", "", "only this `pool`")
	flags.Var(quantityFlag{&f.since}, "since", "only the last `duration`, such as 24h or 7d, back to the whole hour (default: all that is kept)")
	return cmd
}

func (f *costFlags) run(cmd *cobra.Command, api *client.Client, _ []string) error {
	known := []string{"pool", "size", "user"}
	for _, field := range f.query.By {
		if !slices.Contains(known, field) {
			return badInputf("--by has no field %q%s: the fields are %s", field, spec.Suggest(field, known), strings.Join(known, ", "))
		}
	}
	// In the order by which the rows are sorted.
	if f.query.By = slices.Compact(slices.Sorted(slices.Values(f.query.By))); len(f.query.By) == 0 {
		return badInputf("--by is empty: give one or more of %s", strings.Join(known, ", "))
	}
	if cmd.Flags().Changed("since") {
		f.query.Since = time.Now().Add(-f.since.Std())
	}
	rows, err := api.Costs(cmd.Context(), f.query)
	if err != nil {
		return err
	}
	return show(cmd, append([]model.Cost{}, rows...), f.table)
}

func (f *costFlags) table(out *page, rows []model.Cost) {
	out.row(append(strings.Fields(strings.ToUpper(strings.Join(f.query.By, " "))), "HOURS", "BOOTING", "BUSY", "IDLE", "DRAINING", "TOTAL")...)
	sum := model.Cost{Seconds: map[model.Phase]float64{}, Costs: map[model.Phase]float64{}}
	for _, row := range rows {
		var names []string
		for _, field := range f.query.By {
			names = append(names, map[string]string{"pool": row.Pool, "size": row.Size, "user": row.User}[field])
		}
		out.row(append(names, costCells(row)...)...)
		for _, phase := range costPhases() {
			sum.Seconds[phase] += row.Seconds[phase]
			sum.Costs[phase] += row.Costs[phase]
		}
		sum.Total += row.Total
	}
	names := make([]string, len(f.query.By))
	names[0] = "TOTAL"
	out.row(append(names, costCells(sum)...)...)
}

func costPhases() []model.Phase {
	return []model.Phase{model.PhaseBooting, model.PhaseBusy, model.PhaseIdle, model.PhaseDraining}
}

func costCells(cost model.Cost) []string {
	var seconds float64
	var amounts []string
	for _, phase := range costPhases() {
		seconds += cost.Seconds[phase]
		amounts = append(amounts, money(cost.Costs[phase]))
	}
	return slices.Concat([]string{fmt.Sprintf("%.2f", seconds/time.Hour.Seconds())}, amounts, []string{money(cost.Total)})
}

// money keeps four places, since a small machine costs less than a cent an hour.
func money(amount float64) string { return fmt.Sprintf("%.4f", amount) }
