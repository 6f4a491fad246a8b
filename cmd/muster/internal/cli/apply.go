package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

func newApplyCommand() *cobra.Command {
	var options client.ApplyOptions
	cmd := addJSONFlag(&cobra.Command{
		Use:   "apply FILE",
		Short: "Store the settings in a file",
		Long: `Store the settings in a YAML or JSON file (- is standard input), and print what changed. They take effect at once.

A file with any mistake changes nothing. Pools that the file leaves out stay; see 'muster pools delete'.`,
		Example: `  muster apply --dry-run muster.yaml
  muster apply muster.yaml`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, source, err := readFile(cmd, args[0], spec.ReadConfig)
			if err != nil {
				return err
			}
			api, err := connect(cmd)
			if err != nil {
				return err
			}
			changes, err := api.Apply(cmd.Context(), *config, options)
			if err != nil {
				return locate(err, source)
			}
			if options.DryRun {
				defer notef(cmd, "This was a dry run: nothing was stored.")
			}
			return show(cmd, append([]model.Change{}, changes...), changeList)
		},
	})
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "print the difference and change nothing")
	return cmd
}

func changeList(out *page, changes []model.Change) {
	if len(changes) == 0 {
		out.linef("No changes.")
	}
	for _, change := range changes {
		if change.Field == "" {
			out.linef("+ %s", change.Subject)
		} else {
			out.linef("~ %s: %s: %s -> %s", change.Subject, change.Field, cmp.Or(change.Old, "(unset)"), cmp.Or(change.New, "(unset)"))
		}
	}
}
