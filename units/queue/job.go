package queue

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mongodb/amboy"
	amboyjob "github.com/mongodb/amboy/job"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/guard"
	"github.com/musterfleet/muster/model"
)

// Amboy cannot decode a job of another version, and queued jobs must survive an upgrade. So this never changes, and
// what is stored only gains optional fields.
const jobVersion = 1

// Request is a job's arguments.
type Request struct {
	Type    model.JobType `bson:"type"`
	Pool    string        `bson:"pool,omitempty"`
	Cause   string        `bson:"cause"`
	Cap     *Cap          `bson:"cap,omitempty"`
	Confirm bool          `bson:"confirm,omitempty"`
	DryRun  bool          `bson:"-"` // a dry run is never queued
}

// Cap is what drawdown is to bring a pool down to.
type Cap struct {
	Hosts      int           `bson:"hosts"`
	Slots      int           `bson:"slots,omitempty"`
	IdleFor    time.Duration `bson:"idle_for,omitempty"`
	KeepNeeded bool          `bson:"keep_needed,omitempty"`
	Reason     string        `bson:"reason"`
	// PlannedAt and Epoch date the snapshot that the cap came from. An admin's has none.
	PlannedAt time.Time `bson:"planned_at,omitempty"`
	Epoch     int64     `bson:"epoch,omitempty"`
}

func (r Request) scope() string {
	if r.Pool == "" {
		return string(r.Type)
	}
	return string(r.Type) + "." + r.Pool
}

type job struct {
	amboyjob.Base `bson:"base"`
	Request       Request `bson:"request"`
	Collapses     bool    `bson:"collapses,omitempty"`
	Outcome       shared  `bson:"outcome"`

	lane *lane
}

type outcome struct {
	Result *model.JobResult `bson:"result,omitempty"`
	// Error is the handler's. Amboy adds errors of its own, even to a job that succeeds during shutdown.
	Error string `bson:"error,omitempty"`
	// Retried marks an attempt that a later one replaces.
	Retried bool `bson:"retried,omitempty"`
}

// shared holds the outcome, which Run sets while Amboy may be encoding the job to renew its lock.
type shared struct {
	current *atomic.Pointer[outcome]
}

func (s shared) MarshalBSON() ([]byte, error)    { return bson.Marshal(s.current.Load()) }
func (s shared) UnmarshalBSON(data []byte) error { return bson.Unmarshal(data, s.current.Load()) }

func blankJob(jobType model.JobType) *job {
	j := &job{Outcome: shared{current: &atomic.Pointer[outcome]{}}}
	j.JobType = amboy.JobType{Name: string(jobType), Version: jobVersion}
	j.Outcome.current.Store(&outcome{})
	return j
}

func newJob(id string, kind Kind, request Request, retryDelay time.Duration) *job {
	j := blankJob(kind.Type)
	j.Request = request
	j.SetID(id)
	j.UpdateTimeInfo(amboy.JobTimeInfo{MaxTime: kind.Limit})
	j.UpdateRetryInfo(amboy.JobRetryOptions{Retryable: new(true), MaxAttempts: &kind.Attempts, WaitUntil: &retryDelay})
	return j
}

// Scopes is empty once the attempt has ended. Amboy saves a failed attempt again before retrying it, and would give
// up the retry if the next job had the scope by then.
func (j *job) Scopes() []string {
	if j.Request.Type == nudge || j.Status().Completed {
		return nil
	}
	return []string{j.Request.scope()}
}

// EnqueueScopes holds a scope of its own while the job waits. Amboy swaps it for the job's real scope on dispatch,
// which leaves room for exactly one more job behind the one that runs.
func (j *job) EnqueueScopes() []string {
	if status := j.Status(); !j.Collapses || status.InProgress || status.Completed || j.RetryInfo().CurrentAttempt > 0 {
		return nil
	}
	return []string{"next." + j.Request.scope()}
}

func (j *job) Run(ctx context.Context) {
	if j.Request.Type == nudge {
		return
	}
	// Shutdown cancels Amboy's context at once, and ours after a grace.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), j.TimeInfo().MaxTime)
	defer cancel()
	defer context.AfterFunc(j.lane.aborted, cancel)()

	began := time.Now()
	result, err := j.handle(ctx)
	j.lane.observe(Attempt{Type: j.Request.Type, Lag: max(began.Sub(dueAt(j.TimeInfo())), 0), Took: time.Since(began), Failed: err != nil})
	ended := &outcome{Result: &result}
	if err != nil {
		ended.Error, ended.Retried = err.Error(), j.RetryInfo().GetRemainingAttempts() > 0
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
		ended.Error = fmt.Sprintf("passed its time limit of %s: %s", j.TimeInfo().MaxTime, err)
	}
	j.Outcome.current.Store(ended)
	if ended.Retried {
		j.AddRetryableError(err)
	} else {
		j.AddError(err)
	}
}

// handle catches a panic, after which Amboy's worker would leave the job locked.
func (j *job) handle(ctx context.Context) (result model.JobResult, err error) {
	err = guard.Run(func() error { result, err = j.lane.handle(ctx, j.Request); return err })
	return result, err
}
