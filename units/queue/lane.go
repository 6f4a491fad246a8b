package queue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongodb/amboy"
	"github.com/mongodb/amboy/pool"
	amboyqueue "github.com/mongodb/amboy/queue"
	"github.com/mongodb/amboy/registry"
	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/mongo/readconcern"
	"go.mongodb.org/mongo-driver/mongo/writeconcern"

	"github.com/musterfleet/muster/model"
)

const (
	// Jobs expire this long after their creation, pending ones too: every job can be derived again.
	jobLifetime = 24 * time.Hour
	// endingWrite is how long the record of a job's end waits for the database, which is longer than an election.
	endingWrite = 30 * time.Second
	// closingWrite bounds each write that goes on during shutdown.
	closingWrite = 5 * time.Second
)

// lane is an Amboy queue as its workers see it. Amboy's registry is process-wide and makes bare jobs, so this is
// where a job meets its handler.
type lane struct {
	amboy.RetryableQueue
	collection *mongo.Collection
	handle     Handler
	observe    func(Attempt)
	aborted    context.Context

	dedicated bool
	yields    atomic.Bool // to a dedicated process, by making no offers

	polled   chan *job
	offers   chan string
	claiming sync.Mutex
	claimed  amboyqueue.Dispatcher // renews the locks of the jobs that were taken on offer
}

// starting keeps jobs from being decoded while a lane starts. Amboy's Start writes a flag without a lock, after it has
// begun the goroutines that read it, and they read it only once they have decoded a job.
var starting sync.RWMutex

func register(jobType model.JobType) {
	registry.AddJobType(string(jobType), func() amboy.Job {
		starting.RLock()
		defer starting.RUnlock()
		return blankJob(jobType)
	})
}

// readyIndex is one of Amboy's.
func readyIndex() bson.D {
	return bson.D{{Key: "status.completed", Value: 1}, {Key: "status.in_prog", Value: 1}, {Key: "time_info.wait_until", Value: 1}}
}

func openLane(ctx context.Context, db *mongo.Database, name Lane, timing timing) (*lane, error) {
	opened, err := amboyqueue.NewMongoDBQueue(ctx, amboyqueue.MongoDBQueueOptions{
		NumWorkers: new(workers()[name]),
		Retryable:  &amboyqueue.RetryableQueueOptions{StaleRetryingMonitorInterval: timing.lock / 2},
		DB: &amboyqueue.MongoDBOptions{
			Client: db.Client(), DB: db.Name(), Collection: string(name), Format: amboy.BSON2,
			CheckWaitUntil: true, SkipReportingIndexBuilds: true,
			// Choosing an index would be much of what an idle queue's poll costs.
			PreferredIndexes: amboyqueue.PreferredIndexOptions{NextJob: readyIndex()},
			WaitInterval:     waitInterval, LockTimeout: timing.lock, TTL: jobLifetime,
		},
	})
	if err != nil {
		return nil, errors.Wrapf(err, "opening the %s job queue", name)
	}
	asAmboy := options.Collection().SetReadConcern(readconcern.Local()).SetWriteConcern(writeconcern.W1())
	l := &lane{
		RetryableQueue: opened, collection: db.Collection(string(name)+".jobs", asAmboy),
		polled: make(chan *job), offers: make(chan string, maxOffers), claimed: amboyqueue.NewDispatcher(opened),
	}
	_, err = l.collection.Indexes().CreateMany(ctx, listIndexes())
	return l, errors.Wrapf(err, "indexing the %s job queue", name)
}

func (l *lane) start(ctx context.Context, workers int) error {
	if err := l.SetRunner(pool.NewLocalWorkers(workers, l)); err != nil {
		return errors.WithStack(err)
	}
	starting.Lock()
	defer starting.Unlock()
	return errors.WithStack(l.Start(ctx))
}

// stop waits for the running jobs, and then expires the locks that this process still holds, so that another need not
// wait for them. Amboy locks a job before a worker is free to take it, and drops the retries that it has not yet enqueued.
func (l *lane) stop(ctx context.Context) {
	l.Close(ctx)
	ctx, cancel := context.WithTimeout(ctx, closingWrite)
	defer cancel()
	l.expireLocks(ctx, l.ID())
}

func (l *lane) expireLocks(ctx context.Context, owners ...string) {
	held := bson.M{"status.owner": bson.M{"$in": owners}, "$or": []bson.M{{"status.completed": false}, {"retry_info.needs_retry": true}}}
	_, err := l.collection.UpdateMany(ctx, held, bson.M{"$set": bson.M{"status.mod_ts": time.Unix(0, 0)}})
	grip.Warning(ctx, message.WrapError(err, message.Fields{"message": "could not hand over jobs; they are taken over when their locks expire"}))
}

// relayPolled lets a worker wait for Amboy's polls and for offers at once.
func (l *lane) relayPolled(ctx context.Context) {
	for ctx.Err() == nil {
		if next, ok := l.RetryableQueue.Next(ctx).(*job); ok {
			select {
			case l.polled <- next:
			case <-ctx.Done():
			}
		}
	}
}

func (l *lane) Next(ctx context.Context) amboy.Job {
	var next *job
	for next == nil {
		select {
		case <-ctx.Done():
			return nil
		case next = <-l.polled:
		case id := <-l.offers:
			next = l.claim(ctx, id)
		}
	}
	next.lane = l
	return next
}

// Complete goes on during shutdown, so that the job's scope is free for the next process at once.
func (l *lane) Complete(ctx context.Context, j amboy.Job) error {
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), endingWrite)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(closingWrite, cancel) })()
	l.claimed.Complete(closing, j)
	if err := l.RetryableQueue.Complete(closing, j); err != nil {
		return errors.WithStack(err)
	}
	if ended, ok := j.(*job); ok && ended.Request.Type != nudge {
		l.offerSuccessor(ctx, ended.Request)
	}
	return nil
}
