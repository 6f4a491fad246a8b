package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

const (
	// A page starts this far from the end of long output.
	outputTail   = 256 << 10
	relatedShown = 20
)

func (d *dashboard) taskList(v *visit) error {
	filter := v.filter(true)
	if filter.Host != "" {
		if h, err := d.View.Hosts.Get(v.ctx, filter.Host); err == nil {
			filter.Host = h.ID // it may have been given by name
		}
	}
	l, err := list(v, filter, d.View.Tasks.ListUnexplained, d.poolField(v), among("state", spec.TaskStates()), field{Name: "user"}, field{Name: "host"})
	if err != nil {
		return err
	}
	reasons, err := d.reasons.ask(v.ctx, v.r.URL.RawQuery, func(ctx context.Context) (map[string]string, error) {
		explained, err := d.View.Tasks.List(ctx, filter)
		reasons, tasks := map[string]string{}, explained.Items
		for i := range tasks {
			if tasks[i].State == model.TaskQueued {
				reasons[tasks[i].ID] = tasks[i].Reason
			}
		}
		return reasons, err
	})()
	if err != nil {
		return err
	}
	for i := range l.Items {
		if t := &l.Items[i]; t.State == model.TaskQueued && reasons != nil && (*reasons)[t.ID] != "" {
			t.Reason = (*reasons)[t.ID]
		}
	}
	return d.show(v, "tasks", "Tasks", l)
}

type taskPage struct {
	Task      model.Task
	Why       *model.Explanation
	MayCancel bool
	DependsOn []string
	Attempt   int   // whose output is shown
	From      int64 // the offset that it is shown from
	Events    []model.Event
}

func (d *dashboard) task(v *visit) error {
	t, err := d.View.Tasks.GetUnexplained(v.ctx, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	explained := d.askWhy(v, t.ID, fmt.Sprint(t.State, t.Cancelling))
	p := taskPage{Task: t, Attempt: len(t.Attempts), DependsOn: t.DependsOn[:min(len(t.DependsOn), relatedShown)]}
	p.MayCancel = !t.State.Final() && !t.Cancelling && v.mayCancel(&t) == nil
	if asked := int(v.number("attempt")); asked > 0 && asked < p.Attempt {
		p.Attempt = asked
	}
	if p.Attempt > 0 {
		p.From = max(t.Attempts[p.Attempt-1].OutputSize-outputTail, 0)
	}
	if p.Events, err = d.eventsOf(v, t.ID); err != nil {
		return err
	}
	if p.Why, err = explained(); err != nil {
		return err
	}
	return d.show(v, "task", "Task "+t.Name, p)
}

// number is 0 for anything but a number.
func (v *visit) number(name string) int64 {
	n, _ := strconv.ParseInt(v.r.Form.Get(name), 10, 64)
	return n
}

// output does not wait for more, since a browser has only six connections for all its tabs.
func (d *dashboard) output(v *visit) error {
	out, err := d.View.Tasks.Output(v.ctx, v.r.PathValue("id"), int(v.number("attempt")), v.number("offset"), false)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(v.w).Encode(out) // the browser has gone
	return nil
}

func (d *dashboard) rawOutput(v *visit) error {
	id := v.r.PathValue("id")
	out, err := d.View.Tasks.Output(v.ctx, id, int(v.number("attempt")), 0, false)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	v.w.Header().Set("Content-Security-Policy", contentPolicy+"; sandbox")
	for len(out.Data) > 0 {
		if _, err = v.w.Write(out.Data); err == nil {
			out, err = d.View.Tasks.Output(v.ctx, id, out.Attempt, out.Next, false)
		}
		if err != nil {
			panic(http.ErrAbortHandler) // so that a part is not taken for the whole
		}
	}
	return nil
}

func (d *dashboard) cancelTask(v *visit) error {
	if err := auth.Authorise(v.Caller, auth.Request{Action: auth.Cancel, What: "cancel a task"}); err != nil {
		return err
	}
	t, err := d.View.Tasks.GetUnexplained(v.ctx, v.r.PathValue("id"))
	if err == nil {
		err = v.mayCancel(&t)
	}
	if err == nil {
		_, err = d.Tasks.Cancel(v.ctx, v.Caller.Name(), t.ID)
	}
	if err != nil {
		return err
	}
	return v.goTo("/tasks/" + t.ID)
}

func (v *visit) mayCancel(t *model.Task) error {
	return auth.Authorise(v.Caller, auth.Request{Action: auth.Cancel, What: "cancel it", Owner: &t.User})
}
