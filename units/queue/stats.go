package queue

import (
	"context"
	"time"

	"github.com/mongodb/amboy"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/model"
)

// Attempt is one run of a job in this process.
type Attempt struct {
	Type   model.JobType
	Lag    time.Duration // from when it was due until it began
	Took   time.Duration
	Failed bool
}

// Observe has observe called after every attempt. It must come before Start.
func (q *Queue) Observe(observe func(Attempt)) { q.observe = observe }

// Backlog is the unfinished jobs of one type.
type Backlog struct {
	Pending, Running int
	// Lag is how long the oldest of those pending has been due.
	Lag time.Duration
}

// Stats is the state of the queues that all processes share.
type Stats struct {
	Backlogs map[model.JobType]Backlog
	// Stored counts attempts, finished ones included.
	Stored int64
}

// Stats reads only the unfinished jobs, which are few because they collapse. Amboy's own would hide an error.
func (q *Queue) Stats(ctx context.Context) (Stats, error) {
	stats := Stats{Backlogs: map[model.JobType]Backlog{}}
	for name, l := range q.lanes {
		if err := l.addTo(ctx, &stats); err != nil {
			return Stats{}, errors.Wrapf(err, "measuring the %s job queue", name)
		}
	}
	return stats, nil
}

func (l *lane) addTo(ctx context.Context, stats *Stats) error {
	cursor, err := l.collection.Find(ctx, bson.M{"status.completed": false, "type": bson.M{"$ne": nudge}})
	if err != nil {
		return err
	}
	var unfinished []document
	if err := cursor.All(ctx, &unfinished); err != nil {
		return err
	}
	for _, d := range unfinished {
		backlog := stats.Backlogs[d.Job.Request.Type]
		if d.Status.InProgress {
			backlog.Running++
		} else {
			backlog.Pending++
			backlog.Lag = max(backlog.Lag, time.Since(dueAt(d.Time)))
		}
		stats.Backlogs[d.Job.Request.Type] = backlog
	}
	stored, err := l.collection.EstimatedDocumentCount(ctx)
	stats.Stored += stored
	return err
}

// dueAt leaves out the pause before a retry.
func dueAt(times amboy.JobTimeInfo) time.Time {
	if times.WaitUntil.After(times.Created) {
		return times.WaitUntil
	}
	return times.Created
}
