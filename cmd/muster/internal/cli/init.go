package cli

import (
	"cmp"
	_ "embed"
	"io"
	"io/fs"
	"os"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/internal/words"
)

// In the starter, prose follows "## ", and a setting that is left out follows "# ".
//
//go:embed starter.yaml
var starter string

func newInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented settings file to start from",
		Long: `Write a settings file with one pool that runs on this machine, and examples of the other settings in comments.

FILE is muster.yaml by default, and - is standard output. A file that exists is never overwritten.`,
		Example: `  muster init && muster serve --config muster.yaml
  muster init /etc/muster/muster.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := "muster.yaml"
			if len(args) == 1 {
				name = args[0]
			}
			if name == "-" {
				_, err := io.WriteString(cmd.OutOrStdout(), starter)
				return errors.Wrap(err, "printing")
			}
			if err := writeNewFile(name, starter); err != nil {
				return err
			}
			notef(cmd, "Wrote %s. Start a server with:\n  %s", name, words.Shell("muster", "serve", "--config", name))
			return nil
		},
	}
}

func writeNewFile(name, content string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return withStatus(exitConflict, errors.Errorf("%s exists, and is left as it is: name another file, or - for standard output", name))
	} else if err != nil {
		return withStatus(exitBadInput, err)
	}
	_, err = file.WriteString(content)
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = os.Remove(name) // half a file would stop the next try
	}
	return errors.WithStack(err)
}
