package store

import (
	"cmp"
	"context"
	"strings"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// PageSize returns how many records the filter's page holds.
func PageSize(filter model.Filter) int { return cmp.Or(filter.Limit, 200) }

// ListPage returns the filter's page of what the query matches, in order of the key field.
func ListPage[T any](ctx context.Context, collection *mongo.Collection, query bson.M, filter model.Filter, key string, keyOf func(*T) string) (model.Page[T], error) {
	order, beyond := 1, "$gt"
	if filter.Newest {
		order, beyond = -1, "$lt"
	}
	if filter.After != "" {
		query[key] = bson.M{beyond: filter.After}
	}
	size := PageSize(filter)
	items, err := findAll[T](ctx, collection, query, options.Find().SetSort(bson.M{key: order}).SetLimit(int64(size)+1))
	if len(items) <= size {
		return model.Page[T]{Items: items}, err
	}
	return model.Page[T]{Items: items[:size], Next: keyOf(&items[size-1])}, nil
}

// Matching builds a query from the fields that have a value, or several with commas between them.
func Matching(fields map[string]string) bson.M {
	query := bson.M{}
	for field, values := range fields {
		if values != "" {
			query[field] = oneOf(strings.Split(values, ",")...)
		}
	}
	return query
}

// ListTasks returns a page of tasks.
func (s *Store) ListTasks(ctx context.Context, f model.Filter) (model.Page[record.Task], error) {
	query := Matching(map[string]string{"pool": f.Pool, "state": f.State, "user": f.User, "host": f.Host})
	return ListPage(ctx, s.db.Collection(tasksName), query, f, "_id", func(t *record.Task) string { return t.ID })
}

// ListHosts returns a page of hosts, with when each was last seen.
func (s *Store) ListHosts(ctx context.Context, f model.Filter) (model.Page[record.Host], error) {
	query := Matching(map[string]string{"pools": f.Pool, "state": f.State})
	page, err := ListPage(ctx, s.db.Collection(hostsName), query, f, "_id", func(h *record.Host) string { return h.ID })
	if err != nil {
		return page, err
	}
	return page, s.FillLastSeen(ctx, page.Items)
}

// ListEvents returns a page of events.
func (s *Store) ListEvents(ctx context.Context, f model.Filter) (model.Page[model.Event], error) {
	query := Matching(map[string]string{"pool": f.Pool, "subject": f.Subject, "type": f.Type})
	return ListPage(ctx, s.db.Collection(eventsName), query, f, "_id", func(e *model.Event) string { return e.ID })
}

// HasRecordsOf reports whether any event, task or host names the pool.
func (s *Store) HasRecordsOf(ctx context.Context, pool string) (bool, error) {
	for collection, field := range map[string]string{eventsName: "pool", tasksName: "pool", hostsName: "pools"} {
		if _, err := findOne[struct{}](ctx, s.db.Collection(collection), bson.M{field: pool}); !isNotFound(err) {
			return err == nil, err
		}
	}
	return false, nil
}

// ListTokens returns a page of the tokens that are not hosts'.
func (s *Store) ListTokens(ctx context.Context, f model.Filter) (model.Page[model.Token], error) {
	query := Matching(map[string]string{"user": f.User})
	query["$and"] = []bson.M{issuedTokens()}
	return ListPage(ctx, s.db.Collection(tokensName), query, f, "_id", func(t *model.Token) string { return t.ID })
}

// issuedTokens leaves out hosts' own, which are many and have their hosts' ids.
func issuedTokens() bson.M { return bson.M{"_id": bson.M{"$gt": ids.Token, "$lt": ids.Token + "~"}} }

// ListPools returns a page of pools.
func (s *Store) ListPools(ctx context.Context, f model.Filter) (model.Page[Pool], error) {
	return ListPage(ctx, s.db.Collection(poolsName), bson.M{}, f, "_id", func(p *Pool) string { return p.Name })
}

func isNotFound(err error) bool { return errors.Is(err, ErrNotFound) }
