package fleet

import (
	"fmt"
	"slices"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// link joins tasks to their dependencies. It returns, for each task, one that has already ended without success.
// An unfinished parent is written, so that it cannot end unaware of a new dependent.
func (s *submission) link(tx Tx, tasks []*record.Task) []*record.Task {
	doomed := make([]*record.Task, len(tasks))
	for i, t := range tasks {
		for _, j := range s.within[i] {
			t.DependsOn, t.WaitingOn = append(t.DependsOn, tasks[j].ID), append(t.WaitingOn, tasks[j].ID)
			tasks[j].Dependents = append(tasks[j].Dependents, t.ID)
		}
		for _, id := range s.earlier[i] {
			t.DependsOn = append(t.DependsOn, id)
			parent := tx.Tasks.Get(id)
			if parent.State == model.TaskSucceeded {
				continue
			}
			t.WaitingOn = append(t.WaitingOn, id)
			if parent.State.Final() {
				doomed[i] = parent
				continue
			}
			parent.Dependents = append(parent.Dependents, t.ID)
			tx.Tasks.Save(id, parent)
		}
	}
	return doomed
}

// finish gives a task that holds no room its final state, and releases or skips all that waits for it.
func (tx Tx) finish(t *record.Task, state model.TaskState, reason string) {
	tx.setFinalState(t, state, reason)
	for wave := []*record.Task{t}; len(wave) > 0; {
		var dependents []string
		for _, parent := range wave {
			dependents = append(dependents, parent.Dependents...)
		}
		tx.Tasks.Load(dependents...)
		var skipped []*record.Task
		for _, parent := range wave {
			skipped = append(skipped, tx.settleDependents(parent)...)
		}
		wave = skipped
	}
}

func (tx Tx) settleDependents(parent *record.Task) (skipped []*record.Task) {
	for _, id := range parent.Dependents {
		t := tx.Tasks.Get(id)
		if t == nil || t.State != model.TaskBlocked || !slices.Contains(t.WaitingOn, parent.ID) {
			continue
		}
		if parent.State != model.TaskSucceeded {
			tx.setFinalState(t, model.TaskSkipped, skipReason(parent))
			skipped = append(skipped, t)
			continue
		}
		t.WaitingOn = slices.DeleteFunc(t.WaitingOn, func(id string) bool { return id == parent.ID })
		if len(t.WaitingOn) == 0 {
			tx.SetTaskState(t, model.TaskQueued, "its dependencies have succeeded")
		} else {
			t.Reason = blockReason(t)
			tx.Tasks.Save(t.ID, t)
		}
	}
	return skipped
}

func skipReason(parent *record.Task) string {
	how := "was " + string(parent.State)
	if parent.State == model.TaskFailed {
		how = "failed"
	}
	return fmt.Sprintf("it depends on %s (%s), which %s", parent.ID, parent.Name, how)
}

func blockReason(t *record.Task) string {
	if others := len(t.WaitingOn) - 1; others > 0 {
		return fmt.Sprintf("waiting for %s and %d more to succeed", t.WaitingOn[0], others)
	}
	return fmt.Sprintf("waiting for %s to succeed", t.WaitingOn[0])
}
