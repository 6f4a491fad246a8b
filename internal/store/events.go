package store

import (
	"cmp"
	"context"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/model"
)

// Events reads events.
type Events struct{ *connection }

// List returns a page of events.
func (s Events) List(ctx context.Context, f model.Filter) (model.Page[model.Event], error) {
	query := Matching(map[string]string{"pool": f.Pool, "subject": f.Subject, "type": f.Type})
	return ListPage(ctx, s.db.Collection(eventsName), query, f, "_id", func(e *model.Event) string { return e.ID })
}

// About returns the subjects' events of these types.
func (s Events) About(ctx context.Context, subjects, types []string) ([]model.Event, error) {
	// As an expression, the types cannot draw the planner to their own index.
	filter := bson.M{"subject": oneOf(subjects...), "$expr": bson.M{"$in": bson.A{"$type", bson.M{"$literal": append([]string{}, types...)}}}}
	return findAll[model.Event](ctx, s.db.Collection(eventsName), filter)
}

// Oldest returns the id of the oldest event that has not been pruned, or nothing.
func (s Events) Oldest(ctx context.Context) (string, error) {
	oldest, err := findAll[identified](ctx, s.db.Collection(eventsName), bson.M{}, options.Find().SetSort(ascending("_id")).SetLimit(1))
	return cmp.Or(oldest...).ID, err
}
