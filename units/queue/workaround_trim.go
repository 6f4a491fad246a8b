package queue

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
)

// Amboy has one lifetime for all jobs. Failures are kept for a day, and a day of a busy pool's jobs would outgrow
// everything else that is stored. So of the jobs that succeeded, a queue keeps only its latest, and those that ended
// so recently that someone may still be waiting for the result.
const (
	jobsKept   = 1000
	trimPeriod = time.Minute
)

func (m *mongoQueue) trimAt(ctx context.Context, now time.Time) error {
	return m.trim(ctx, jobsKept, now.Add(-trimPeriod))
}

func (m *mongoQueue) trim(ctx context.Context, keep int64, endedBefore time.Time) error {
	const created = "time_info.created"
	var first document
	err := m.collection.FindOne(ctx, bson.M{}, options.FindOne().SetSort(bson.M{created: -1}).SetSkip(keep)).Decode(&first)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	if err == nil {
		_, err = m.collection.DeleteMany(ctx, bson.M{
			created: bson.M{"$lte": first.Time.Created}, "time_info.end": bson.M{"$lt": endedBefore},
			"status.completed": true, "retry_info.needs_retry": false,
			"$or": []bson.M{{"job.outcome.error": bson.M{"$exists": false}}, {"job.outcome.retried": true}},
		}, options.Delete().SetHint(bson.M{created: 1}))
	}
	return errors.WithStack(err)
}
