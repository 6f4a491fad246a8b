package cli

import (
	"encoding/json"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/internal/words"
	"github.com/musterfleet/muster/model"
)

func newLogsCommand() *cobra.Command {
	var (
		follow  bool
		attempt int
	)
	cmd := addJSONFlag(&cobra.Command{
		Use:   "logs ID",
		Short: "Print a task's output",
		Long: `Print a task's standard output and standard error, which share one stream, exactly as it wrote them.

With --json each piece is an object on a line of its own, with its attempt and its data in base64.`,
		Example: `  muster logs -f "$id"
  muster logs --attempt 1 "$id"`,
		Args: cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, api *client.Client, args []string) error {
			task, err := api.Task(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case attempt < 0 || attempt > len(task.Attempts):
				return withStatus(exitNotFound,
					errors.Errorf("task %s has no attempt %d: it has had %d", task.ID, attempt, len(task.Attempts)))
			case len(task.Attempts) == 0 && (!follow || task.State.Final()):
				notef(cmd, "muster: task %s has not run: it is %s", task.ID, stateWithReason(task))
				return nil
			case follow:
				return followOutput(cmd, api, task.ID, attempt)
			default:
				return printOutput(cmd, api, task.ID, attempt)
			}
		}),
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing, through later attempts, until the task ends")
	cmd.Flags().IntVar(&attempt, "attempt", 0, "the attempt's `number`, from 1 (default: the latest)")
	return cmd
}

func printOutput(cmd *cobra.Command, api *client.Client, id string, attempt int) error {
	for offset := int64(0); ; {
		piece, err := api.Output(cmd.Context(), id, attempt, offset)
		if err != nil {
			return err
		}
		if err := printPiece(cmd, piece); err != nil || len(piece.Data) == 0 {
			return err
		}
		attempt, offset = piece.Attempt, piece.Next
	}
}

func followOutput(cmd *cobra.Command, api *client.Client, id string, attempt int) error {
	shown := 0
	for piece, err := range api.Follow(cmd.Context(), id, attempt) {
		if err != nil {
			return err
		}
		if shown != 0 && piece.Attempt != shown {
			notef(cmd, "muster: task %s was requeued; the output of attempt %d follows", id, piece.Attempt)
		}
		shown = piece.Attempt
		if err := printPiece(cmd, piece); err != nil {
			return err
		}
	}
	return nil
}

func printPiece(cmd *cobra.Command, piece model.Output) error {
	if piece.Expired {
		notef(cmd, "muster: the output of attempt %d has passed its retention period (retention.logs)", piece.Attempt)
	}
	if wantsJSON(cmd) {
		return errors.Wrap(json.NewEncoder(cmd.OutOrStdout()).Encode(piece), "printing")
	}
	_, err := cmd.OutOrStdout().Write(piece.Data)
	return errors.Wrap(err, "printing")
}

func stateWithReason(task model.Task) string {
	if task.Reason == "" {
		return string(task.State)
	}
	return string(task.State) + ": " + words.Printable(task.Reason)
}
