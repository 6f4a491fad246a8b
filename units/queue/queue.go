// Package queue runs Muster's jobs on Amboy's MongoDB queues. It knows how a job is stored and run, and nothing of
// what any job does.
package queue

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/mongodb/amboy"
	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/mongo"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/model"
)

type timing struct {
	lock  time.Duration // how long a dead worker keeps its job
	retry time.Duration // between attempts
	grace time.Duration // for running jobs at shutdown
	nudge time.Duration // between nudges
}

// Lane names one of the Amboy queues. Amboy has no priorities, so jobs that wait on a provider have their own.
type Lane string

// Lanes.
const (
	Control  Lane = "control"
	Provider Lane = "provider"
)

func workers() map[Lane]int { return map[Lane]int{Control: 4, Provider: 64} }

// Kind describes a type of job.
type Kind struct {
	Type     model.JobType
	Lane     Lane
	Limit    time.Duration // on one attempt
	Attempts int
}

// Handler does a job's work. What it did before an error is kept beside the error.
type Handler func(context.Context, Request) (model.JobResult, error)

// Queue is a process's use of the shared queues.
type Queue struct {
	kinds  map[model.JobType]Kind
	lanes  map[Lane]*lane
	timing timing
	// observe hears of every attempt that ends in this process.
	observe func(Attempt)

	stop    context.CancelFunc
	abort   context.CancelFunc
	running sync.WaitGroup
}

// Open prepares the queues, so that jobs can be put and read. None runs here before Start.
func Open(ctx context.Context, db *mongo.Database, kinds []Kind) (*Queue, error) {
	return open(ctx, db, kinds, standardTiming())
}

func standardTiming() timing {
	return timing{lock: 10 * time.Second, retry: 2 * time.Second, grace: 5 * time.Second, nudge: 10 * time.Second}
}

func open(ctx context.Context, db *mongo.Database, kinds []Kind, timing timing) (*Queue, error) {
	q := &Queue{kinds: map[model.JobType]Kind{}, lanes: map[Lane]*lane{}, timing: timing, observe: func(Attempt) {}}
	for _, kind := range append([]Kind{{Type: nudge}}, kinds...) {
		q.kinds[kind.Type] = kind
		register(kind.Type)
	}
	for name := range workers() {
		opened, err := openLane(ctx, db, name, timing)
		if err != nil {
			return nil, err
		}
		q.lanes[name] = opened
	}
	return q, nil
}

// Start runs jobs in this process until Close.
func (q *Queue) Start(ctx context.Context, handle Handler) error {
	ctx = context.WithoutCancel(ctx)
	aborted, abort := context.WithCancel(ctx)
	ctx, q.stop = context.WithCancel(ctx)
	q.abort = abort
	for name, l := range q.lanes {
		l.handle, l.observe, l.aborted = handle, q.observe, aborted
		if err := l.start(ctx, workers()[name]); err != nil {
			return errors.Wrapf(err, "starting the %s job queue", name)
		}
		q.running.Go(func() { l.relayPolled(ctx) })
		q.running.Go(func() { repeat(ctx, q.timing.nudge, l.nudge, "could not nudge the job queue") })
		q.running.Go(func() { repeat(ctx, trimPeriod, l.trimAt, "could not trim the job queue") })
	}
	return nil
}

// repeat does a chore after each period, until the context ends.
func repeat(ctx context.Context, period time.Duration, chore func(context.Context, time.Time) error, failure string) {
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(period):
			err := chore(ctx, now)
			grip.DebugWhen(ctx, err != nil, message.WrapError(err, message.Fields{"message": failure}))
		}
	}
}

// Succeed frees the jobs of a process that is known to be dead, without waiting for its locks to time out. It takes
// the name that Succeed returned there, and returns this process's.
func (q *Queue) Succeed(ctx context.Context, dead string) (own string) {
	var owners []string
	for _, l := range q.lanes {
		if owners = append(owners, l.ID()); dead != "" {
			l.expireLocks(ctx, strings.Split(dead, " ")...)
		}
	}
	return strings.Join(owners, " ")
}

// Close takes no more jobs, and gives those that are running a few seconds to end.
func (q *Queue) Close(ctx context.Context) {
	if q.stop == nil {
		return
	}
	q.stop()
	defer time.AfterFunc(q.timing.grace, q.abort).Stop()
	defer q.abort()
	for _, l := range q.lanes {
		q.running.Go(func() { l.stop(ctx) })
	}
	q.running.Wait()
}

// Put enqueues a job of its own, and returns it.
func (q *Queue) Put(ctx context.Context, request Request) (model.Job, error) {
	j, err := q.put(ctx, ids.Job.New(), request, false)
	if err != nil {
		return model.Job{}, err
	}
	return q.Job(ctx, j.ID())
}

// Ensure enqueues a job unless one of its type is already waiting for the pool. One that is running does not count,
// since it may have read the fleet before the cause arose.
func (q *Queue) Ensure(ctx context.Context, request Request) error {
	return q.ensure(ctx, ids.Job.New(), request)
}

// Tick is Ensure for a scheduled run. However many processes ask for the run of that time, it happens once.
func (q *Queue) Tick(ctx context.Context, at time.Time, request Request) error {
	return q.ensure(ctx, ids.Job.At(at)+"."+request.scope(), request)
}

func (q *Queue) ensure(ctx context.Context, id string, request Request) error {
	if _, err := q.put(ctx, id, request, true); !amboy.IsDuplicateJobError(err) {
		return err
	}
	return nil
}

func (q *Queue) put(ctx context.Context, id string, request Request, collapses bool) (*job, error) {
	kind := q.kinds[request.Type]
	j := newJob(id, kind, request, q.timing.retry)
	j.Collapses = collapses
	if err := q.lanes[kind.Lane].Put(ctx, j); err != nil {
		return nil, errors.Wrapf(err, "enqueueing %s", request.scope())
	}
	q.lanes[kind.Lane].offer(id)
	return j, nil
}
