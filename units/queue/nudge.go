package queue

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/model"
)

// Amboy sleeps for up to (polls since its last job) × waitInterval, without bound. An empty job, the nudge, resets the
// count, which holds the longest sleep to about 2√(time between nudges × waitInterval): 2 s, or 0.6 s with a worker.
const (
	nudge        model.JobType = "nudge"
	waitInterval               = 100 * time.Millisecond
	// A worker lives on polls, so it nudges more often. Its nudges also tell the servers that it is there.
	workerNudgePeriod = time.Second
	nudgesKept        = 5 * workerNudgePeriod
	byWorker          = "a worker"
)

// Dedicate marks a process that does nothing but run jobs, so that the others leave theirs to it. It must come before Start.
func (q *Queue) Dedicate() {
	q.timing.nudge = workerNudgePeriod
	for _, l := range q.lanes {
		l.dedicated = true
	}
}

func (l *lane) nudge(ctx context.Context, now time.Time) error {
	// Nudges are found by id, which needs no index of its own.
	const first, last = string(nudge) + ".", string(nudge) + "/"
	recent := first + ids.Job.At(now.Add(-nudgesKept))
	if _, err := l.collection.DeleteMany(ctx, bson.M{"_id": bson.M{"$gt": first, "$lt": recent}, "status.completed": true}); err != nil {
		return errors.WithStack(err)
	}
	j := blankJob(nudge)
	j.SetID(first + ids.Job.New())
	if j.Request.Type = nudge; l.dedicated {
		j.Request.Cause = byWorker
	} else {
		signs := bson.M{"_id": bson.M{"$gt": recent, "$lt": last}, "job.request.cause": byWorker}
		l.yields.Store(l.collection.FindOne(ctx, signs).Err() == nil)
	}
	return errors.WithStack(l.Put(ctx, j))
}
