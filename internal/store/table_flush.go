package store

import (
	"context"
	"runtime"
	"slices"

	"github.com/mongodb/grip/recovery"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"golang.org/x/sync/errgroup"
)

// maxStatementBytes keeps a statement that holds many documents well within MongoDB's 16 MiB.
const maxStatementBytes = 4 << 20

// flush groups the writes by kind, since the driver sends a command for each run of one kind. Those that can free a
// unique value go first.
func (t *Table[T]) flush(ctx context.Context) error {
	documents := make([]bson.Raw, len(t.changed))
	if err := inParallel(len(t.changed), func(i int) (err error) {
		if value := t.rows[t.changed[i]].value; value != nil {
			documents[i], err = t.encode(value)
		}
		return errors.Wrapf(err, "encoding %s of %s", t.changed[i], t.collection.Name())
	}); err != nil {
		return err
	}
	var deletes, replaces, inserts []mongo.WriteModel
	var together []bson.Raw
	for i, id := range t.changed {
		switch document, isNew := documents[i], t.rows[id].read == nil; {
		case document == nil:
			deletes = append(deletes, mongo.NewDeleteOneModel().SetFilter(byID(id)))
		case isNew && !document.Lookup("_id").IsZero():
			inserts = append(inserts, mongo.NewInsertOneModel().SetDocument(document))
		case !isNew && t.anyOrder && len(t.changed) > 2 && len(document) < maxStatementBytes:
			together = append(together, document)
		default:
			replaces = append(replaces, mongo.NewReplaceOneModel().SetFilter(byID(id)).SetReplacement(document).SetUpsert(isNew))
		}
	}
	return bulkWrite(ctx, t.collection, slices.Concat(deletes, replaceTogether(together), replaces, inserts))
}

// replaceTogether replaces many documents in one statement, which costs MongoDB a sixth less than one for each.
func replaceTogether(documents []bson.Raw) (statements []mongo.WriteModel) {
	for len(documents) > 0 {
		var ids []string
		for bytes := 0; len(ids) < len(documents) && bytes < maxStatementBytes; {
			next := documents[len(ids)]
			ids, bytes = append(ids, idOf(next)), bytes+len(next)
		}
		// $literal keeps users' text from being read as an expression.
		position := bson.M{"$indexOfArray": bson.A{bson.M{"$literal": ids}, "$_id"}}
		replacement := bson.M{"$arrayElemAt": bson.A{bson.M{"$literal": documents[:len(ids)]}, position}}
		statements = append(statements, mongo.NewUpdateManyModel().SetFilter(bson.M{"_id": oneOf(ids...)}).
			SetHint(ascending("_id")).SetUpdate(bson.A{bson.M{"$replaceWith": replacement}}))
		documents = documents[len(ids):]
	}
	return statements
}

func bulkWrite(ctx context.Context, collection *mongo.Collection, writes []mongo.WriteModel) error {
	if len(writes) == 0 {
		return nil
	}
	_, err := collection.BulkWrite(ctx, writes)
	return errors.Wrapf(err, "writing %s", collection.Name())
}

// inParallel spreads encoding or decoding over the processors, since every write waits for it.
func inParallel(count int, each func(i int) error) error {
	const leastShare = 16
	var group errgroup.Group
	share := max(count/runtime.GOMAXPROCS(0)+1, leastShare)
	for first := 0; first < count; first += share {
		group.Go(func() (err error) {
			defer func() { err = recovery.HandlePanicWithError(recover(), err, "encoding or decoding records") }()
			for i := first; i < min(first+share, count) && err == nil; i++ {
				err = each(i)
			}
			return err
		})
	}
	return group.Wait()
}
