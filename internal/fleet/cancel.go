package fleet

import (
	"context"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Cancel ends a task that waits, and has the host stop one that runs. Cancelling twice is harmless.
func (f *Tasks) Cancel(ctx context.Context, by, id string) (model.Task, error) {
	cancelled, err := WriteFor(ctx, f.Writer, store.Reads{Tasks: []string{id}}, func(tx Tx, result *[]record.Task) error {
		t := tx.Tasks.Get(id)
		switch {
		case t == nil:
			return store.Unchanged(NoSuch("task", id))
		case t.State.Final() && t.State != model.TaskCancelled:
			return store.Unchanged(Refuse(Conflict, "task %s has already ended: its state is %s", id, t.State))
		}
		tx.Cancel(t, "cancelled by "+by)
		*result = []record.Task{*t}
		return nil
	})
	if err != nil {
		return model.Task{}, err
	}
	err = f.db.Tasks.FillEdges(ctx, cancelled, EdgesListed)
	return cancelled[0].API(), err
}

// Cancel ends a task that waits, or tells its host to stop it.
func (tx Tx) Cancel(t *record.Task, reason string) {
	if t.State.Final() || t.Cancelling {
		return
	}
	if !t.State.OnHost() {
		tx.finish(t, model.TaskCancelled, reason)
		return
	}
	t.Cancelling, t.Reason = true, reason
	tx.Tasks.Save(t.ID, t)
	tx.Record("task.cancelling", t.ID, t.Pool, reason)
	if h := tx.Hosts.Get(t.Host); h != nil {
		if i := h.WorkIndex(t.ID, len(t.Attempts)); i >= 0 {
			h.Work[i].Stop = reason
			tx.Hosts.Save(h.ID, h)
		}
	}
}
