package record

import (
	"strconv"
	"time"

	"github.com/musterfleet/muster/model"
)

// CIStatus is how far a job has got. It is stored as a number, and only grows.
type CIStatus int

// Statuses.
const (
	CIWaiting CIStatus = iota + 1 // for an approval, or for its concurrency group
	CIQueued
	CIInProgress
	CICompleted
)

func (s CIStatus) String() string {
	return [...]string{"unknown", "waiting", "queued", "in progress", "completed"}[s]
}

// CIFacts is what never changes about a job.
type CIFacts struct {
	ID         int64    `bson:"job_id"`
	Repository string   `bson:"repository"`
	RunID      int64    `bson:"run_id"`
	Name       string   `bson:"name"`
	URL        string   `bson:"url"`
	Labels     []string `bson:"labels"`
}

// Key is the job's id as it is stored.
func (f *CIFacts) Key() string { return strconv.FormatInt(f.ID, 10) }

// CIJob is all that is known of a CI system's job.
type CIJob struct {
	Key     string `bson:"_id"`
	CIFacts `bson:",inline"`
	Status  CIStatus `bson:"status"`
	// Gated keeps a job that was called queued from having a runner, while it may be waiting.
	Gated bool `bson:"gated,omitempty"`
	// The API is asked about a job while it has more doubts than are settled.
	Doubts       int       `bson:"doubts,omitempty"`
	Settled      int       `bson:"settled,omitempty"`
	MissingSince time.Time `bson:"missing_since,omitempty"`

	// Runner is the task that took the job, if that is one of ours, and Bound says that the task has been told.
	Runner string `bson:"runner,omitempty"`
	Bound  bool   `bson:"bound,omitempty"`
	// Failures counts the job's runners of FailedKind that ended without taking any job.
	FailedKind string    `bson:"failed_kind,omitempty"`
	Failures   int       `bson:"failures,omitempty"`
	RetryAt    time.Time `bson:"retry_at,omitempty"`

	CompletedAt time.Time `bson:"completed_at,omitempty"`
	Expires     time.Time `bson:"expires,omitempty"`
}

// Open reports whether a plan may have something to do for the job.
func (j *CIJob) Open() bool { return j.Status < CICompleted || j.Runner != "" && !j.Bound }

// CIRunner is what a CI system knows of a runner task. The record goes once the task has ended and the system has been told.
type CIRunner struct {
	Task   string   `bson:"_id"`
	Kind   string   `bson:"kind"`
	Labels []string `bson:"labels"`
	// Job is the one that it took or else is paired with. A spare has none.
	Job  string `bson:"job,omitempty"`
	Took bool   `bson:"took,omitempty"`
	// Busy means that the system says it has a job, but not which. Suspect means that it should be listening, and is not.
	Busy    bool `bson:"busy,omitempty"`
	Suspect bool `bson:"suspect,omitempty"`

	// Tries counts the requests to register it, each of which is stored first and has a name of its own.
	Tries        int       `bson:"tries,omitempty"`
	Name         string    `bson:"name,omitempty"`
	Registration int64     `bson:"registration,omitempty"`
	RegisteredAt time.Time `bson:"registered_at,omitempty"`
	// AskAfter follows the system's refusal to deregister it, and StopAt is set once the registration has gone.
	AskAfter time.Time `bson:"ask_after,omitempty"`
	StopAt   time.Time `bson:"stop_at,omitempty"`
	Ended    bool      `bson:"ended,omitempty"`

	// These are its task's.
	State      model.TaskState `bson:"-"`
	Cancelling bool            `bson:"-"`
}

// PollSchedule shares the periodic check out over the repositories, within what the rate limit allows.
type PollSchedule struct {
	// Credit is the requests that the check may still make. It finishes a repository that it has begun, and so may owe some.
	Credit  float64           `bson:"credit"`
	At      time.Time         `bson:"at"`
	Checked []RepositoryCheck `bson:"checked,omitempty"`
}

// RepositoryCheck is when a repository was last checked.
type RepositoryCheck struct {
	Repository string    `bson:"repository"`
	At         time.Time `bson:"at"`
}

// CIState is what the processes that talk to one CI system share.
type CIState struct {
	// Epoch grows with each plan that is applied, which voids any other made from the same records.
	Epoch int64 `bson:"epoch"`
	// NotBefore is when a rate limit ends.
	NotBefore time.Time    `bson:"not_before,omitempty"`
	Schedule  PollSchedule `bson:"rota"`
}
