package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/cmd/muster/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var stay bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a small fleet scale up, work and draw down, with no set-up",
		Long: `Start a server and a MongoDB in a temporary folder, submit a burst of tasks, and watch local hosts boot, run them
and be drawn down to zero. Then a physical machine enrols, and its idle work gives way to a user's task and comes
back. Last, a shared task moves off a pinned core and back. Everything is removed at the end, also after Ctrl-C.

It prints a link that signs you in to the dashboard, once.`,
		Example:     "  muster demo\n  muster demo --stay",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{defaultLogLevel: "error"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Neither a second Ctrl-C, a closed terminal nor a closed pipe may cut the clean-up short.
			// These are caught and not ignored, because child processes would inherit the ignoring.
			signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			err := demo.Run(ctx, cmd.OutOrStdout(), stay)
			if ctx.Err() != nil {
				return withStatus(exitInterrupted, err)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&stay, "stay", false, "stay up afterwards, with waves of work to watch in the dashboard, until Ctrl-C")
	return cmd
}
