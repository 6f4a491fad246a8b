package cli

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

func newPoolsCommand() *cobra.Command {
	pools := &listing[model.PoolStatus]{
		all: (*client.Client).Pools, table: poolTable, one: (*client.Client).Pool, detail: poolDetail, byName: true,
	}
	cmd := pools.attach(&cobra.Command{
		Use:   "pools [POOL]",
		Short: "List pools, show one, or delete one",
		Example: `  muster pools
  muster pools linux --json`,
	})
	cmd.AddCommand(addJSONFlag(&cobra.Command{
		Use:     "delete POOL",
		Short:   "Close a pool to new tasks, and delete it once it has drained",
		Example: "  muster pools delete linux",
		Args:    cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, api *client.Client, args []string) error {
			pool, err := api.DeletePool(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return show(cmd, pool, func(out *page, pool model.PoolStatus) {
				out.linef("Pool %s takes no new tasks, and goes once it has drained.", pool.Name)
			})
		}),
	}))
	return cmd
}

func poolTable(out *page, pools []model.PoolStatus) {
	out.row("NAME", "STATE", "PROVIDER", "POLICY", "MIN", "MAX", "HOSTS", "TASKS")
	for _, pool := range pools {
		settings := pool.Settings
		policy, least, most := string(settings.Policy), strconv.Itoa(settings.MinHosts), strconv.Itoa(settings.MaxHosts)
		if settings.Physical() {
			policy, least, most = "", "", ""
		}
		out.row(pool.Name, poolState(pool), string(settings.Provider), policy, least, most, tally(pool.Hosts), tally(pool.Tasks))
	}
}

func poolDetail(out *page, pool model.PoolStatus) {
	settings := pool.Settings
	out.field("Name", pool.Name)
	out.field("State", poolState(pool))
	out.field("Provider", string(settings.Provider))
	out.field("Slot", settings.Slot.String())
	out.field("Labels", settings.Labels.String())
	out.field("Hosts", cmp.Or(tally(pool.Hosts), "none"))
	out.field("Tasks", cmp.Or(tally(pool.Tasks), "none unfinished"))
	if settings.Physical() {
		return
	}
	out.field("Limits", fmt.Sprintf("%d to %d hosts", settings.MinHosts, settings.MaxHosts))
	out.field("Policy", string(settings.Policy))
	out.field("Strategy", string(settings.Strategy))
	out.field("Idle timeout", settings.IdleTimeout.String())
	if len(settings.Sizes) > 0 {
		out.heading("SIZE", "RESOURCES", "SLOTS", "PRICE")
	}
	for _, size := range settings.Sizes {
		out.row(size.Name, size.String(), strconv.Itoa(size.Count(settings.Slot)), fmt.Sprintf("%g", size.Price))
	}
}

func poolState(pool model.PoolStatus) string {
	if pool.Deleting {
		return "deleting"
	}
	return "active"
}
