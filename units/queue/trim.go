package queue

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
)

// A busy pool runs several jobs a second, and a day of those would outgrow everything else that is stored. So a lane
// keeps only its latest, with those that failed, and those whose result someone may still be waiting for.
const (
	jobsKept   = 1000
	trimPeriod = time.Minute
)

func (l *lane) trimAt(ctx context.Context, now time.Time) error {
	return l.trim(ctx, jobsKept, now.Add(-trimPeriod))
}

func (l *lane) trim(ctx context.Context, keep int64, endedBefore time.Time) error {
	const created = "time_info.created"
	var first document
	err := l.collection.FindOne(ctx, bson.M{}, options.FindOne().SetSort(bson.M{created: -1}).SetSkip(keep)).Decode(&first)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	if err == nil {
		_, err = l.collection.DeleteMany(ctx, bson.M{
			created: bson.M{"$lte": first.Time.Created}, "time_info.end": bson.M{"$lt": endedBefore},
			"status.completed": true, "retry_info.needs_retry": false,
			"$or": []bson.M{{"job.outcome.error": bson.M{"$exists": false}}, {"job.outcome.retried": true}},
		}, options.Delete().SetHint(bson.M{created: 1}))
	}
	return errors.WithStack(err)
}
