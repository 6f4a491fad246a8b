package store

import (
	"context"
	"slices"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
)

const (
	maxLoadKeys = 2000
	loadTimeout = 15 * time.Second
)

// loader reads records by a unique field. Reads that arrive together share a query, as writes share a transaction,
// so a thousand agents cost little more than one. A read joins only a query that has not begun, and so is as fresh
// as its own would be.
type loader[T any] struct {
	collection *mongo.Collection
	field      string
	loads      chan *load[T]
	stopped    <-chan struct{}
}

type load[T any] struct {
	keys  []string
	found []T
	done  chan error
}

func startLoader[T any](ctx context.Context, s *Store, collection, field string) *loader[T] {
	l := &loader[T]{collection: s.db.Collection(collection), field: field, loads: make(chan *load[T]), stopped: ctx.Done()}
	s.background.Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case first := <-l.loads:
				l.serve(ctx, l.gather(first))
			}
		}
	})
	return l
}

// all returns those of the records that exist.
func (l *loader[T]) all(ctx context.Context, keys ...string) ([]T, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	if mongo.SessionFromContext(ctx) != nil { // it must see its own moment
		return findAll[T](ctx, l.collection, bson.M{l.field: oneOf(keys...)})
	}
	request := &load[T]{keys: keys, done: make(chan error, 1)}
	select {
	case l.loads <- request:
	case <-ctx.Done():
		return nil, errors.WithStack(ctx.Err())
	case <-l.stopped:
		return nil, errClosed
	}
	select {
	case err := <-request.done:
		return request.found, err
	case <-ctx.Done():
		return nil, errors.WithStack(ctx.Err())
	}
}

func (l *loader[T]) one(ctx context.Context, key string) (*T, error) {
	found, err := l.all(ctx, key)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrNotFound
	}
	return &found[0], nil
}

func (l *loader[T]) gather(request *load[T]) (batch []*load[T]) {
	for keys := 0; ; {
		if batch, keys = append(batch, request), keys+len(request.keys); keys >= maxLoadKeys {
			return batch
		}
		select {
		case request = <-l.loads:
		default:
			return batch
		}
	}
}

func (l *loader[T]) serve(ctx context.Context, batch []*load[T]) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var keys []string
	for _, request := range batch {
		keys = append(keys, request.keys...)
	}
	filter := bson.M{l.field: oneOf(keys...)}
	if len(keys) == 1 {
		filter[l.field] = keys[0] // for which MongoDB needs no plan
	}
	documents, err := findAll[bson.Raw](ctx, l.collection, filter)
	byKey := make(map[string]bson.Raw, len(documents))
	for _, document := range documents {
		byKey[document.Lookup(l.field).StringValue()] = document
	}
	for _, request := range batch {
		// Each has its own copy, and only its own bad records.
		failure := err
		for _, key := range slices.Compact(slices.Sorted(slices.Values(request.keys))) {
			if document, exists := byKey[key]; exists && failure == nil {
				request.found = append(request.found, *new(T))
				failure = blameRecord(errors.Wrapf(decode(document, &request.found[len(request.found)-1]), "decoding %s of %s", key, l.collection.Name()))
			}
		}
		request.done <- failure
	}
}
