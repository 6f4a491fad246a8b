package queue

import (
	"context"
	"time"

	"github.com/mongodb/amboy"
	amboyjob "github.com/mongodb/amboy/job"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Amboy's sleep between polls grows without bound until it finds a job, and retries and takeovers wait for a poll.
// An empty job, the nudge, resets the sleep. That holds it to about 2√(time between nudges × waitInterval): 2 s, or
// 0.6 s with a dedicated worker.
//
// A worker's nudges also tell the servers that it is up. They then make no offers, which would leave it nothing to do.
const (
	nudge             model.JobType = "nudge"
	workerNudgePeriod               = time.Second
	nudgesKept                      = 5 * workerNudgePeriod
	byWorker                        = "a worker"
)

type nudgeJob struct {
	amboyjob.Base `bson:"base"`
	Request       request[Header] `bson:"request"`
}

func blankNudge() *nudgeJob {
	j := &nudgeJob{Request: request[Header]{Type: nudge}}
	j.JobType = amboy.JobType{Name: string(nudge), Version: jobVersion}
	return j
}

func (*nudgeJob) Run(context.Context) {}

// Dedicate marks a process that does nothing but run jobs, so that the others leave theirs to it. It must come before Start.
func (q *Queue) Dedicate() {
	q.timing.nudge = workerNudgePeriod
	for _, m := range q.queues {
		m.dedicated = true
	}
}

// nudge deletes old nudges, looks for a worker's among the rest, and enqueues a new one.
func (m *mongoQueue) nudge(ctx context.Context, now time.Time) error {
	// Nudges are found by id, which needs no index of its own.
	const first, last = string(nudge) + ".", string(nudge) + "/"
	recent := first + store.JobID.At(now.Add(-nudgesKept))
	if _, err := m.collection.DeleteMany(ctx, bson.M{"_id": bson.M{"$gt": first, "$lt": recent}, "status.completed": true}); err != nil {
		return errors.WithStack(err)
	}
	j := blankNudge()
	j.SetID(first + m.process.ids.New(store.JobID))
	if m.dedicated {
		j.Request.Args.Cause = byWorker
	} else {
		fromWorker := bson.M{"_id": bson.M{"$gt": recent, "$lt": last}, "job.request.cause": byWorker}
		m.workerIsUp.Store(m.collection.FindOne(ctx, fromWorker).Err() == nil)
	}
	return errors.WithStack(m.Put(ctx, j))
}
