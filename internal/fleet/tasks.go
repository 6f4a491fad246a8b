package fleet

import (
	"context"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

const outputWait = 20 * time.Second

// StoredTask returns a task as it is stored.
func (f *Fleet) StoredTask(ctx context.Context, id string) (*record.Task, error) {
	t, err := f.store.Task(ctx, id)
	return t, orNoSuch(err, "task", id)
}

// Task returns a task, with why it waits if it is queued.
func (f *Fleet) Task(ctx context.Context, id string) (record.Task, error) {
	t, err := f.StoredTask(ctx, id)
	if err != nil {
		return record.Task{}, err
	}
	tasks := []record.Task{*t}
	err = f.Explain(ctx, tasks)
	return tasks[0], err
}

// Tasks returns a page of tasks, with why the queued ones wait.
func (f *Fleet) Tasks(ctx context.Context, filter model.Filter) (model.Page[record.Task], error) {
	page, err := f.store.ListTasks(ctx, filter)
	if err != nil {
		return page, err
	}
	return page, f.Explain(ctx, page.Items)
}

// Explain sets the reasons of the tasks that are queued. A stored one would go stale as hosts come and go.
func (f *Fleet) Explain(ctx context.Context, tasks []record.Task) error {
	settings, err := f.Settings(ctx)
	if err != nil {
		return err
	}
	var queued []*record.Task
	var views []scheduler.Task
	hosts, shortfalls := map[string][]record.Host{}, map[string]*model.Shortfall{}
	for i := range tasks {
		t := &tasks[i]
		if t.State != model.TaskQueued || t.Idle {
			continue
		}
		queued, views = append(queued, t), append(views, settings.view(t))
		if hosts[t.Pool] == nil {
			if hosts[t.Pool], err = f.store.LiveHosts(ctx, t.Pool); err != nil {
				return err
			}
			if pool, err := f.store.Pool(ctx, t.Pool); err == nil {
				shortfalls[t.Pool] = pool.Trouble.Shortfall
			}
		}
	}
	groups, err := f.groups(ctx, views, nil)
	if err != nil {
		return err
	}
	users, err := f.users(ctx, settings, views)
	for i, t := range queued {
		t.Reason = scheduler.Explain(&views[i], groups[t.Group], users[t.User], settings.Pool(t.Pool), hosts[t.Pool], shortfalls[t.Pool])
	}
	return err
}

// Cancel ends a task that waits, and has the host stop one that runs. Cancelling twice is harmless.
func (f *Fleet) Cancel(ctx context.Context, caller Caller, id string) (record.Task, error) {
	return writeFor(ctx, f, store.Reads{Tasks: []string{id}}, func(c change, result *record.Task) error {
		t := c.Tasks.Get(id)
		switch {
		case t == nil:
			return noSuch("task", id)
		case caller.Role != model.RoleAdmin && caller.User != t.User:
			return Refuse(Forbidden, "task %s belongs to %s: only they or an admin may cancel it", id, t.User)
		case t.State.Final() && t.State != model.TaskCancelled:
			return Refuse(Conflict, "task %s has already ended: its state is %s", id, t.State)
		}
		c.cancel(t, "cancelled by "+caller.User)
		*result = *t
		return nil
	})
}

func (c change) cancel(t *record.Task, reason string) {
	if t.State.Final() || t.Cancelling {
		return
	}
	if !t.State.OnHost() {
		c.finish(t, model.TaskCancelled, reason)
		return
	}
	t.Cancelling, t.Reason = true, reason
	c.Tasks.Save(t.ID, t)
	c.Record("task.cancelling", t.ID, t.Pool, reason)
	if h := c.Hosts.Get(t.Host); h != nil {
		if i := h.WorkIndex(t.ID, len(t.Attempts)); i >= 0 {
			h.Work[i].Stop = reason
			c.Hosts.Save(h.ID, h)
		}
	}
}

// Output returns an attempt's output from the offset on. Attempt 0 is the latest one.
// With wait, it holds back an empty answer for a while.
func (f *Fleet) Output(ctx context.Context, id string, attempt int, offset int64, wait bool) (model.Output, error) {
	if attempt < 0 || offset < 0 {
		return model.Output{}, Refuse(Invalid, "an attempt's number and an offset cannot be negative: use 0 for the latest attempt and for the start")
	}
	var out model.Output
	err := f.waiters.await(ctx, id, func(ctx context.Context) (time.Duration, error) {
		t, err := f.StoredTask(ctx, id)
		if err != nil {
			return 0, err
		}
		if out, err = f.readOutput(ctx, t, attempt, offset); !wait || out.Ended || len(out.Data) > 0 {
			return 0, err
		}
		return outputWait, err
	})
	return out, err
}

func (f *Fleet) readOutput(ctx context.Context, t *record.Task, number int, offset int64) (model.Output, error) {
	if number == 0 {
		number = len(t.Attempts)
	}
	if number == 0 || number == len(t.Attempts)+1 && !t.State.Final() {
		return model.Output{Attempt: number, Ended: t.State.Final()}, nil
	}
	if number > len(t.Attempts) {
		return model.Output{}, Refuse(NotFound, "task %s has no attempt %d: it has had %d", t.ID, number, len(t.Attempts))
	}
	attempt := t.Attempts[number-1]
	out := model.Output{Attempt: number, Next: offset}
	if offset < attempt.OutputSize {
		var err error
		if out.Data, err = f.store.Output(ctx, t.ID, number, offset); err != nil {
			return model.Output{}, err
		}
		out.Next, out.Expired = offset+int64(len(out.Data)), len(out.Data) == 0
	}
	out.Ended = attempt.Outcome != "" && (out.Next >= attempt.OutputSize || out.Expired)
	return out, nil
}
