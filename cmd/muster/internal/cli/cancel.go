package cli

import (
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

func newCancelCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "cancel ID...",
		Short: "Cancel tasks",
		Long:  "Cancel tasks, and skip those that depend on them. A running task gets SIGTERM, and SIGKILL after its pool's kill_grace.",
		Example: `  muster cancel "$id"
  muster tasks --state queued --json | jq -r '.[].id' | xargs muster cancel`,
		Args: cobra.MinimumNArgs(1),
		RunE: withClient(func(cmd *cobra.Command, api *client.Client, ids []string) error {
			cancel := func(id string) (model.Task, error) { return api.Cancel(cmd.Context(), id) }
			return actOnEach(cmd, ids, cancel, func(out *page, task model.Task) { out.row(task.ID, taskState(task)) })
		}),
	})
}
