package queue

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/model"
)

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

// Stats reads only the unfinished jobs, which are few because they collapse. It queries the collections, because Amboy's
// counts have no times, and its JobInfo reads every job and hides errors.
func (q *Queue) Stats(ctx context.Context) (Stats, error) {
	stats := Stats{Backlogs: map[model.JobType]Backlog{}}
	for name, m := range q.queues {
		if err := m.addTo(ctx, &stats); err != nil {
			return Stats{}, errors.Wrapf(err, "measuring the %s job queue", name)
		}
	}
	return stats, nil
}

func (m *mongoQueue) addTo(ctx context.Context, stats *Stats) error {
	cursor, err := m.collection.Find(ctx, bson.M{"status.completed": false, "type": bson.M{"$ne": nudge}})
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
			backlog.Lag = max(backlog.Lag, m.process.clock.Since(dueAt(d.Time)))
		}
		stats.Backlogs[d.Job.Request.Type] = backlog
	}
	stored, err := m.collection.EstimatedDocumentCount(ctx)
	stats.Stored += stored
	return err
}
