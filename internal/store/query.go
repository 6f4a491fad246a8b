package store

import (
	"cmp"
	"context"
	"math"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
)

func findByIDs[T any](ctx context.Context, s *connection, collection string, ids []string) ([]T, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return findAll[T](ctx, s.db.Collection(collection), bson.M{"_id": oneOf(ids...)})
}

// Census counts records by pool and state.
type Census[State ~string] map[string]map[State]int

// Of returns one pool's counts, which are never nil.
func (c Census[State]) Of(pool string) map[State]int {
	if c[pool] == nil {
		c[pool] = map[State]int{}
	}
	return c[pool]
}

func count[State ~string](ctx context.Context, s *connection, collection string, states bson.M, poolField string) (Census[State], error) {
	type bucket struct {
		Key struct {
			Pool  string `bson:"pool"`
			State State  `bson:"state"`
		} `bson:"_id"`
		Count int `bson:"count"`
	}
	buckets, err := aggregate[bucket](ctx, s.db.Collection(collection),
		bson.M{"$match": bson.M{"state": states}},
		bson.M{"$unwind": poolField},
		bson.M{"$group": bson.M{"_id": bson.M{"pool": poolField, "state": "$state"}, "count": bson.M{"$sum": 1}}})
	census := Census[State]{}
	for _, b := range buckets {
		census.Of(b.Key.Pool)[b.Key.State] = b.Count
	}
	return census, err
}

// findAll decodes everything that a query matches.
func findAll[T any](ctx context.Context, collection *mongo.Collection, filter bson.M, opts ...*options.FindOptions) ([]T, error) {
	// MongoDB would send the first 101 apart.
	cursor, err := collection.Find(ctx, filter, append([]*options.FindOptions{options.Find().SetBatchSize(math.MaxInt32)}, opts...)...)
	return decodeAll[T](ctx, collection, cursor, err)
}

func aggregate[T any](ctx context.Context, collection *mongo.Collection, pipeline ...bson.M) ([]T, error) {
	cursor, err := collection.Aggregate(ctx, pipeline)
	return decodeAll[T](ctx, collection, cursor, err)
}

func decodeAll[T any](ctx context.Context, collection *mongo.Collection, cursor *mongo.Cursor, err error) ([]T, error) {
	if err != nil {
		return []T{}, errors.Wrapf(err, "reading %s", collection.Name())
	}
	defer func() { _ = cursor.Close(context.WithoutCancel(ctx)) }()
	found := make([]T, 0, cursor.RemainingBatchLength())
	for err == nil && cursor.Next(ctx) {
		found = append(found, *new(T))
		err = decode(cursor.Current, &found[len(found)-1])
	}
	return found, errors.Wrapf(cmp.Or(err, cursor.Err()), "reading %s", collection.Name())
}

// ErrNotFound is returned by the queries for one record.
var ErrNotFound = errors.New("not found")

func findOne[T any](ctx context.Context, collection *mongo.Collection, filter bson.M) (*T, error) {
	found := new(T)
	raw, err := collection.FindOne(ctx, filter).Raw()
	if err == nil {
		err = decode(raw, found)
	}
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, errors.Wrapf(err, "reading %s", collection.Name())
	}
	return found, nil
}

func byID(id string) bson.M { return bson.M{"_id": id} }

func oneOf[T ~string](values ...T) bson.M {
	// A nil slice would be encoded as null, which $in refuses.
	return bson.M{"$in": append([]T{}, values...)}
}

func ascending(fields ...string) bson.D {
	keys := make(bson.D, len(fields))
	for i, field := range fields {
		keys[i] = bson.E{Key: field, Value: 1}
	}
	return keys
}

func isNotFound(err error) bool { return errors.Is(err, ErrNotFound) }

// findReadable is findAll for work that one damaged record must not stop. It logs such a record, and leaves it out.
func findReadable[T any](ctx context.Context, collection *mongo.Collection, filter bson.M, opts ...*options.FindOptions) ([]T, error) {
	documents, err := findAll[bson.Raw](ctx, collection, filter, opts...)
	return decodeReadable[T](ctx, documents), err
}

func decodeReadable[T any](ctx context.Context, documents []bson.Raw) []T {
	found := make([]T, 0, len(documents))
	for _, document := range documents {
		var value T
		if err := decode(document, &value); err != nil {
			grip.Warning(ctx, message.WrapError(err, message.Fields{
				"message": "passing over a record that cannot be read: muster check lists them", "id": document.Lookup("_id").String(),
			}))
			continue
		}
		found = append(found, value)
	}
	return found
}
