package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

func newStatusCommand() *cobra.Command {
	return statusCommand("status", "Show whether the server answers, and whether it is paused", (*client.Client).Status)
}

func newPauseCommand() *cobra.Command {
	return statusCommand("pause", "End no host and requeue no task until resumed", (*client.Client).Pause)
}

func newResumeCommand() *cobra.Command {
	return statusCommand("resume", "Undo pause, or serve --paused", (*client.Client).Resume)
}

func statusCommand(name, short string, call func(*client.Client, context.Context) (model.Status, error)) *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:     name,
		Short:   short,
		Example: "  muster " + name,
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, api *client.Client, _ []string) error {
			status, err := call(api, cmd.Context())
			if err != nil {
				return err
			}
			return show(cmd, status, statusDetail)
		}),
	})
}

func statusDetail(out *page, status model.Status) {
	state := "running"
	if status.Paused {
		state = "paused; no host is ended and no task requeued until `muster resume`"
	}
	out.field("State", state)
	out.field("Installation", status.Installation)
	out.field("Data format", strconv.Itoa(status.Format))
}
