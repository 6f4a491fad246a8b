package cli

import (
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

func newEventsCommand() *cobra.Command {
	events := &listing[model.Event]{all: (*client.Client).Events, table: eventTable}
	cmd := events.attach(&cobra.Command{
		Use:   "events",
		Short: "List what happened, and why",
		Example: `  muster events --limit 50
  muster events --pool linux --type host.decommissioned
  muster events --subject "$id"`,
	})
	flags := cmd.Flags()
	flags.StringVar(&events.filter.Pool, "pool", "", "only events of this `pool`")
	flags.StringVar(&events.filter.Subject, "subject", "", "only events about the task, host, token or pool with this `id`")
	flags.StringVar(&events.filter.Type, "type", "", "only events of this `type`, such as host.decommissioned")
	return cmd
}

func eventTable(out *page, events []model.Event) {
	out.row("TIME", "TYPE", "POOL", "SUBJECT", "REASON")
	for _, event := range events {
		out.row(timestamp(event.Time), event.Type, event.Pool, event.Subject, event.Reason)
	}
}
