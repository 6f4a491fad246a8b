package demo

import (
	"fmt"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

// records is what the server knows at one moment.
type records struct {
	events []model.Event
	tasks  []model.Task
	hosts  []model.Host
}

func (r records) countTasks(match func(model.TaskState) bool) (n int) {
	for _, task := range r.tasks {
		if match(task.State) {
			n++
		}
	}
	return n
}

func (r records) liveHosts() (n int) {
	for _, host := range r.hosts {
		if host.State != model.HostTerminated {
			n++
		}
	}
	return n
}

func (r records) finished() int { return r.countTasks(model.TaskState.Final) }

func (r records) settled() bool { return r.finished() == len(r.tasks) && r.liveHosts() == 0 }

func (r records) progress() string {
	return fmt.Sprintf("tasks: %d of %d done, %d running; hosts: %d",
		r.finished(), len(r.tasks), r.countTasks(model.TaskState.OnHost), r.liveHosts())
}

// verdict says what went wrong in a run that has settled, if anything did.
func (r records) verdict() error {
	for _, task := range r.tasks {
		switch {
		case task.State != model.TaskSucceeded:
			return errors.Errorf("task %s should have succeeded, but is %s: %s", task.Name, task.State, task.Reason)
		case len(task.Attempts) > 1:
			return errors.Errorf("task %s should have run once, but was requeued: %s", task.Name, task.Attempts[0].Reason)
		}
	}
	for _, host := range r.hosts {
		if host.JoinedAt.IsZero() {
			return errors.Errorf("host %s never made contact: %s", host.ID, host.Reason)
		}
	}
	return nil
}
