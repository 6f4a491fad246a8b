package cli

import (
	"context"

	"github.com/mongodb/grip"
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/internal/logging"
)

// complainf says why the command ends. In a JSON log that is a line like any other, or a collector would drop it.
func complainf(cmd *cobra.Command, format string, args ...any) {
	wantsJSON := cmd.Root().PersistentFlags().Lookup("log-format").Value.String() == "json"
	// A mistake of usage comes before the log is set up.
	if wantsJSON && logging.Setup(cmd.ErrOrStderr(), "error", "json") == nil {
		grip.Errorf(context.Background(), format, args...)
		return
	}
	notef(cmd, "muster: "+format, args...)
}
