package cli

import (
	"cmp"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

// awaitTask streams a task's output, or with --json prints its final record, and fails as the task did.
func awaitTask(cmd *cobra.Command, api *client.Client, id string) error {
	ctx := cmd.Context()
	notef(cmd, "%s", id)
	defer func() {
		if ctx.Err() != nil {
			notef(cmd, "\nmuster: the task goes on; follow it with `muster logs -f %s`, or end it with `muster cancel %[1]s`", id)
		}
	}()
	if !wantsJSON(cmd) {
		if err := followOutput(cmd, api, id, 0); err != nil {
			return err
		}
	}
	task, err := api.WaitTask(ctx, id)
	if err != nil {
		return err
	}
	return cmp.Or(show(cmd, task, func(*page, model.Task) {}), taskFailure(task))
}

func taskFailure(task model.Task) error {
	if task.State == model.TaskSucceeded {
		return nil
	}
	status := exitFailed
	if task.ExitCode != nil && *task.ExitCode > 0 && *task.ExitCode < 256 {
		status = *task.ExitCode
	}
	return withStatus(status, errors.Errorf("task %s %s", task.ID, stateWithReason(task)))
}

// awaitTasks waits for a whole submission, and sums up how it went.
func awaitTasks(cmd *cobra.Command, api *client.Client, receipt model.Receipt) error {
	if !wantsJSON(cmd) {
		if err := show(cmd, receipt, receiptIDs); err != nil {
			return err
		}
	}
	var tasks, unsuccessful []model.Task
	counts := map[model.TaskState]int{}
	for _, id := range receipt.Tasks {
		task, err := api.WaitTask(cmd.Context(), id)
		if err != nil {
			notef(cmd, "muster: no longer waiting; the tasks go on, and `muster tasks` lists them")
			return err
		}
		tasks = append(tasks, task)
		counts[task.State]++
		if task.State != model.TaskSucceeded {
			unsuccessful = append(unsuccessful, task)
		}
	}
	if err := show(cmd, tasks, func(*page, []model.Task) {}); err != nil {
		return err
	}
	if len(unsuccessful) == 0 {
		notef(cmd, "%s", tally(counts))
		return nil
	}
	summary := newPage(cmd.ErrOrStderr())
	taskTable(summary, unsuccessful)
	return cmp.Or(summary.flush(), errors.Errorf("not every task succeeded: %s", tally(counts)))
}
