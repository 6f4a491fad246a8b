package record

import (
	"time"

	"github.com/musterfleet/muster/model"
)

// Task is a command to run. model.Task describes the fields that the API shows.
type Task struct {
	ID       string `bson:"_id"`
	Revision int64  `bson:"rev"`
	Name     string `bson:"name"`
	Shape    `bson:",inline"`
	State    model.TaskState `bson:"state"`
	Reason   string          `bson:"reason,omitempty"`

	Command model.Command `bson:"command"`
	// Env may hold secrets, so only the host that runs the task is told it.
	Env     map[string]string `bson:"env,omitempty"`
	Plugins model.Params      `bson:"plugins,omitempty"`
	Timeout model.Duration    `bson:"timeout,omitempty"`
	Idle    bool              `bson:"idle,omitempty"`
	// Origin is nil for a task that a user submitted. The store keeps it under the name of its kind.
	Origin *model.Origin `bson:"-"`
	// Gates keep the current attempt from starting until whoever set them has opened them.
	Gates []Gate `bson:"gates,omitempty"`

	// Parents counts the tasks that it depends on, and Children those that have waited for it.
	Parents  int `bson:"parents,omitempty"`
	Children int `bson:"children,omitempty"`
	// A blocked task waits for its OpenParents, whose edges are open, and for the Unlinked ones, whose edges are still
	// to be stored or opened again.
	OpenParents int `bson:"open_parents,omitempty"`
	Unlinked    int `bson:"unlinked,omitempty"`
	// DeferredAt is set while it has ended and some of its children may not have been told.
	DeferredAt time.Time `bson:"deferred_at,omitempty"`
	// These are not stored with the task. A reader that needs them has them filled from the edges.
	DependsOn  []string `bson:"-"`
	WaitingOn  []string `bson:"-"`
	Dependents []string `bson:"-"`

	Retries     int             `bson:"retries"`
	RetriesUsed int             `bson:"retries_used,omitempty"`
	Attempts    []model.Attempt `bson:"attempts,omitempty"`
	Host        string          `bson:"host,omitempty"`
	ExitCode    *int            `bson:"exit_code,omitempty"`
	Cancelling  bool            `bson:"cancelling,omitempty"`

	SubmittedAt time.Time `bson:"submitted_at"`
	ReadyAt     time.Time `bson:"ready_at,omitempty"`
	StartedAt   time.Time `bson:"started_at,omitempty"`
	FinishedAt  time.Time `bson:"finished_at,omitempty"`
}

// Current returns the latest attempt, or nil before the first.
func (t *Task) Current() *model.Attempt {
	if len(t.Attempts) == 0 {
		return nil
	}
	return &t.Attempts[len(t.Attempts)-1]
}

// Awaited is how many tasks a blocked one still waits for.
func (t *Task) Awaited() int { return t.OpenParents + t.Unlinked }

// API returns what readers may see of the task.
func (t *Task) API() model.Task {
	task := model.Task{
		ID: t.ID, Revision: t.Revision, Name: t.Name, Pool: t.Pool, User: t.User, State: t.State, Reason: t.Reason,
		Command: t.Command, Resources: t.Resources, Slots: t.Slots, Selector: t.Selector, Pin: t.Pin, Plugins: t.Plugins,
		Priority: t.Priority, Timeout: t.Timeout, Boot: t.Boot, Idle: t.Idle, ForHost: t.ForHost,
		Group: t.Group, DependsOn: t.DependsOn, WaitingOn: t.WaitingOn, Dependents: t.Dependents,
		Retries: t.Retries, RetriesUsed: t.RetriesUsed, Attempts: t.Attempts, Host: t.Host, ExitCode: t.ExitCode, Cancelling: t.Cancelling,
		SubmittedAt: t.SubmittedAt, ReadyAt: t.ReadyAt, StartedAt: t.StartedAt, FinishedAt: t.FinishedAt,
	}
	task.SetOrigin(t.Origin)
	return task
}
