// Package queue runs Muster's jobs on Amboy's MongoDB queues. It knows how a job is stored and run, and nothing of
// what any job does.
package queue

import (
	"context"
	"sync"
	"time"

	"github.com/mongodb/amboy"
	"github.com/mongodb/amboy/pool"
	amboyqueue "github.com/mongodb/amboy/queue"
	"github.com/mongodb/amboy/registry"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/mongo/readconcern"
	"go.mongodb.org/mongo-driver/mongo/writeconcern"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/model"
)

const (
	// LockTimeout is how long a dead worker keeps its job.
	LockTimeout = 15 * time.Second
	// Jobs expire this long after their creation, pending ones too: every job can be derived again.
	jobLifetime   = 24 * time.Hour
	retryDelay    = 2 * time.Second
	shutdownGrace = 5 * time.Second
)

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
	kinds map[model.JobType]Kind
	lanes map[Lane]*lane

	stop    context.CancelFunc
	abort   context.CancelFunc
	running sync.WaitGroup
}

// lane is an Amboy queue as its workers see it. Amboy's registry is process-wide and makes bare jobs, so this is
// where a job meets its handler.
type lane struct {
	amboy.RetryableQueue
	collection *mongo.Collection
	handle     Handler
	aborted    context.Context
}

// Open prepares the queues, so that jobs can be put and read. None runs here before Start.
func Open(ctx context.Context, db *mongo.Database, kinds []Kind) (*Queue, error) {
	q := &Queue{kinds: map[model.JobType]Kind{}, lanes: map[Lane]*lane{}}
	for _, kind := range append(kinds, Kind{Type: nudge}) {
		q.kinds[kind.Type] = kind
		registry.AddJobType(string(kind.Type), func() amboy.Job { return blankJob(kind.Type) })
	}
	for name, size := range workers() {
		opened, err := amboyqueue.NewMongoDBQueue(ctx, amboyqueue.MongoDBQueueOptions{
			NumWorkers: &size,
			Retryable:  &amboyqueue.RetryableQueueOptions{StaleRetryingMonitorInterval: LockTimeout / 2},
			DB: &amboyqueue.MongoDBOptions{
				Client: db.Client(), DB: db.Name(), Collection: string(name), Format: amboy.BSON2,
				CheckWaitUntil: true, SkipReportingIndexBuilds: true,
				WaitInterval: waitInterval, LockTimeout: LockTimeout, TTL: jobLifetime,
			},
		})
		if err != nil {
			return nil, errors.Wrapf(err, "opening the %s job queue", name)
		}
		asAmboy := options.Collection().SetReadConcern(readconcern.Local()).SetWriteConcern(writeconcern.W1())
		q.lanes[name] = &lane{RetryableQueue: opened, collection: db.Collection(string(name)+".jobs", asAmboy)}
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
		l.handle, l.aborted = handle, aborted
		if err := l.SetRunner(pool.NewLocalWorkers(workers()[name], l)); err != nil {
			return errors.Wrapf(err, "making workers for the %s job queue", name)
		}
		if err := l.Start(ctx); err != nil {
			return errors.Wrapf(err, "starting the %s job queue", name)
		}
		q.running.Go(func() { l.keepAwake(ctx) })
	}
	return nil
}

// Close takes no more jobs, and gives those that are running a few seconds to end.
func (q *Queue) Close(ctx context.Context) {
	if q.stop == nil {
		return
	}
	q.stop()
	defer time.AfterFunc(shutdownGrace, q.abort).Stop()
	defer q.abort()
	for _, l := range q.lanes {
		l.Close(ctx)
	}
	q.running.Wait()
}

func (l *lane) Next(ctx context.Context) amboy.Job {
	next, ok := l.RetryableQueue.Next(ctx).(*job)
	if !ok {
		return nil
	}
	next.lane = l
	return next
}

// Complete goes on during shutdown, so that the job's scope is free for the next process at once.
func (l *lane) Complete(ctx context.Context, j amboy.Job) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	return l.RetryableQueue.Complete(ctx, j)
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
	j := newJob(id, kind, request)
	j.Collapses = collapses
	return j, errors.Wrapf(q.lanes[kind.Lane].Put(ctx, j), "enqueueing %s", request.scope())
}
