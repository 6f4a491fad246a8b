package model

import "time"

// TaskState is where a task is in its life.
type TaskState string

// Task states. The last four are final.
const (
	TaskBlocked   TaskState = "blocked"  // waits for other tasks
	TaskQueued    TaskState = "queued"   // waits for a host
	TaskAssigned  TaskState = "assigned" // holds room on a host, whose agent has not yet reported it started
	TaskRunning   TaskState = "running"
	TaskSucceeded TaskState = "succeeded"
	TaskFailed    TaskState = "failed"
	TaskCancelled TaskState = "cancelled"
	TaskSkipped   TaskState = "skipped" // a task that it depends on did not succeed
)

// Final reports whether a task in this state has ended.
func (s TaskState) Final() bool {
	return s == TaskSucceeded || s == TaskFailed || s == TaskCancelled || s == TaskSkipped
}

// OnHost reports whether a task in this state holds room on a host.
func (s TaskState) OnHost() bool { return s == TaskAssigned || s == TaskRunning }

// Task is a user's command.
type Task struct {
	ID       string    `json:"id"`
	Revision int64     `json:"revision"`
	Name     string    `json:"name"`
	Pool     string    `json:"pool"`
	User     string    `json:"user"`
	State    TaskState `json:"state"`
	Reason   string    `json:"reason,omitempty" doc:"Why it waits, or why it ended as it did."`

	Command   Command   `json:"command"`
	Resources Resources `json:"resources"`
	Slots     float64   `json:"slots" doc:"Its resources, measured in the pool's slots."`
	Selector  Labels    `json:"selector,omitempty"`
	Pin       Pin       `json:"pin,omitempty"`
	Plugins   Params    `json:"plugins,omitempty"`
	Priority  int       `json:"priority"`
	Timeout   Duration  `json:"timeout,omitempty"`
	Boot      *Boot     `json:"boot,omitempty"`

	Idle    bool   `json:"idle,omitempty" doc:"Background work, made from the pool's idle template of this name."`
	ForHost string `json:"for_host,omitempty" doc:"The only host on which an idle task may run."`

	Origin *Origin    `json:"origin,omitempty" doc:"Set for a runner of any CI system."`
	GitHub *GitHubJob `json:"github,omitempty" doc:"Set for a GitHub Actions runner."`

	Group      string   `json:"group,omitempty"`
	DependsOn  []string `json:"depends_on,omitempty"`
	WaitingOn  []string `json:"waiting_on,omitempty" doc:"The dependencies that have not yet succeeded."`
	Dependents []string `json:"dependents,omitempty" doc:"The tasks that have waited for it."`

	Retries     int       `json:"retries" doc:"How often it may be requeued after losing its host."`
	RetriesUsed int       `json:"retries_used"`
	Attempts    []Attempt `json:"attempts,omitempty" doc:"Oldest first; the last is the current one."`
	Host        string    `json:"host,omitempty" doc:"Where it runs or ended."`
	ExitCode    *int      `json:"exit_code,omitempty" doc:"128 plus the signal's number when a signal ended it."`
	Cancelling  bool      `json:"cancelling,omitempty"`

	SubmittedAt time.Time `json:"submitted_at"`
	ReadyAt     time.Time `json:"ready_at,omitzero" doc:"When it last became queued."`
	StartedAt   time.Time `json:"started_at,omitzero"`
	FinishedAt  time.Time `json:"finished_at,omitzero"`
}

// Outcome is how an attempt ended.
type Outcome string

// Outcomes.
const (
	OutcomeExited      Outcome = "exited"        // the command ended by itself, with any status
	OutcomeTimedOut    Outcome = "timed_out"     // it passed its time limit
	OutcomeOutOfMemory Outcome = "out_of_memory" // it was killed for passing its memory limit
	OutcomeStopped     Outcome = "stopped"       // Muster stopped it
	OutcomeSetupFailed Outcome = "setup_failed"  // its group's set-up failed, or its own boot files are missing
	OutcomeHostError   Outcome = "host_error"    // the host could not run it, through no fault of the command
	OutcomeLost        Outcome = "lost"          // its host went away
)

// Attempt is one try of a task. The first has number 1.
type Attempt struct {
	Number     int       `json:"number" bson:"number"`
	Host       string    `json:"host" bson:"host"`
	AssignedAt time.Time `json:"assigned_at" bson:"assigned_at"`
	StartedAt  time.Time `json:"started_at,omitzero" bson:"started_at,omitempty"`
	EndedAt    time.Time `json:"ended_at,omitzero" bson:"ended_at,omitempty"`
	Slots      float64   `json:"slots" bson:"slots" doc:"What its user is charged, which is more than it asked for if it took whole zones or a whole machine."`
	Outcome    Outcome   `json:"outcome,omitempty" bson:"outcome,omitempty"`
	Reason     string    `json:"reason,omitempty" bson:"reason,omitempty"`
	OutputSize int64     `json:"output_size" bson:"output_size,omitempty" doc:"Bytes of output stored."`
}

// Current returns the latest attempt, or nil before the first.
func (t *Task) Current() *Attempt {
	if len(t.Attempts) == 0 {
		return nil
	}
	return &t.Attempts[len(t.Attempts)-1]
}

// Output is a piece of an attempt's standard output and standard error, which share one stream.
type Output struct {
	Attempt int    `json:"attempt" doc:"0 before the first attempt."`
	Data    []byte `json:"data,omitempty"`
	Next    int64  `json:"next" doc:"The offset to ask for next."`
	Ended   bool   `json:"ended" doc:"This attempt will have no more output."`
	Expired bool   `json:"expired,omitempty" doc:"The output has passed its retention period."`
}
