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
	// Amboy sleeps between polls for up to this, times the number of polls since it last found a job.
	waitInterval = 100 * time.Millisecond
)

// mongoQueue is one Amboy queue as its workers see it. It overrides Next, Complete and RetryHandler.
type mongoQueue struct {
	amboy.RetryableQueue
	process    *Queue
	collection *mongo.Collection

	polled  chan amboy.Job
	offers  chan string
	claimer *claimer

	dedicated  bool
	workerIsUp atomic.Bool
}

// readyIndex is Amboy's index of the jobs that wait.
func readyIndex() bson.D {
	return bson.D{{Key: "status.completed", Value: 1}, {Key: "status.in_prog", Value: 1}, {Key: "time_info.wait_until", Value: 1}}
}

func amboyOptions(db *mongo.Database, name Name, timing timing) amboyqueue.MongoDBQueueOptions {
	return amboyqueue.MongoDBQueueOptions{
		NumWorkers: new(workers()[name]),
		Retryable:  &amboyqueue.RetryableQueueOptions{StaleRetryingMonitorInterval: timing.lock / 2},
		DB: &amboyqueue.MongoDBOptions{
			Client: db.Client(), DB: db.Name(), Collection: string(name), Format: amboy.BSON2,
			CheckWaitUntil: true, SkipReportingIndexBuilds: true,
			// Choosing an index would be much of what an idle queue's poll costs.
			PreferredIndexes: amboyqueue.PreferredIndexOptions{NextJob: readyIndex()},
			WaitInterval:     waitInterval, LockTimeout: timing.lock, TTL: jobLifetime,
		},
	}
}

func openMongoQueue(ctx context.Context, process *Queue, db *mongo.Database, name Name) (*mongoQueue, error) {
	opened, err := amboyqueue.NewMongoDBQueue(ctx, amboyOptions(db, name, process.timing))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	claimer, err := openClaimer(ctx, amboyOptions(db, name, process.timing))
	if err != nil {
		return nil, err
	}
	asAmboy := options.Collection().SetReadConcern(readconcern.Local()).SetWriteConcern(writeconcern.W1())
	m := &mongoQueue{
		RetryableQueue: opened, process: process, collection: db.Collection(string(name)+".jobs", asAmboy),
		polled: make(chan amboy.Job), offers: make(chan string, maxOffers), claimer: claimer,
	}
	_, err = m.collection.Indexes().CreateMany(ctx, listIndexes())
	return m, errors.Wrap(err, "building indexes")
}

func (m *mongoQueue) start(ctx context.Context, workers int) error {
	if err := m.SetRunner(pool.NewLocalWorkers(workers, m)); err != nil {
		return errors.WithStack(err)
	}
	if err := m.claimer.RetryHandler().Start(ctx); err != nil {
		return errors.WithStack(err)
	}
	return startWithoutRace(ctx, m)
}

// stop waits for the running jobs, and then releases the others that this process has locked.
func (m *mongoQueue) stop(ctx context.Context) {
	m.Close(ctx)
	m.claimer.Close(ctx)
	ctx, cancel := context.WithTimeout(ctx, shutdownWriteTimeout)
	defer cancel()
	m.releaseLocks(ctx, m.lockOwners())
}

// registering makes addJobType's look-up and addition one step.
var registering sync.Mutex

// addJobType adds a name to Amboy's registry, which all Queues of a process share, unless it is there with that Go type.
func addJobType[J amboy.Job](name model.JobType, blank func() J) {
	registering.Lock()
	defer registering.Unlock()
	factory, err := registry.GetJobFactory(string(name))
	if err != nil {
		registry.AddJobType(string(name), func() amboy.Job {
			awaitStarts()
			return blank()
		})
	} else if _, same := factory().(J); !same {
		panic(errors.Errorf("registering job type %q: it is already registered as %T", name, factory()))
	}
}
