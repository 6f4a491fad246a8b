package store

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// listEntriesPerStep bounds one transaction of the migration.
const listEntriesPerStep = 500

// toFormat2 turns the lists of ids in tasks into edges, and those in groups into a few fields. It also drops the
// index of lanes that does not start with the pool.
func toFormat2(ctx context.Context, db *mongo.Database) error {
	const namespaceNotFound, indexNotFound, namespaceExists = 26, 27, 48
	_, err := db.Collection(tasksName).Indexes().DropOne(ctx, "lane_1__id_1")
	if err != nil && !hasCode(err, indexNotFound) && !hasCode(err, namespaceNotFound) {
		return errors.Wrap(err, "dropping the index of lanes")
	}
	if err := db.CreateCollection(ctx, edgesName); err != nil && !hasCode(err, namespaceExists) {
		return errors.Wrap(err, "creating the collection of edges")
	}
	for _, list := range []oldList{
		{tasksName, "depends_on", convertDependsOn},
		{tasksName, "dependents", convertDependents}, // after the edges exist
		{groupsName, "members", convertMembers},
	} {
		if err := list.drain(ctx, db); err != nil {
			return err
		}
	}
	return nil
}

// oldList is a field of format 1 that lists ids.
type oldList struct {
	collection, field string
	convert           func(ctx context.Context, db *mongo.Database, tail listTail) (conversion, error)
}

// listTail is the end of one document's list, from the index start on.
type listTail struct {
	owner    string
	document bson.Raw
	start    int
	ids      []string
}

// conversion is what replaces a listTail.
type conversion struct {
	set   bson.M // in its document
	edges []mongo.WriteModel
}

// drain converts every such list. Each transaction removes the entries that it converts, so none is converted twice.
func (l oldList) drain(ctx context.Context, db *mongo.Database) error {
	for from := ""; ; {
		// The search may pass over millions of records, which would outlast a transaction.
		found, err := findAll[identified](ctx, db.Collection(l.collection), bson.M{"_id": bson.M{"$gte": from}, l.field: bson.M{"$exists": true}},
			options.Find().SetProjection(ascending("_id")).SetSort(ascending("_id")).SetLimit(listEntriesPerStep/2))
		if err != nil || len(found) == 0 {
			return err
		}
		ids := idsOf(found)
		if err := inTransaction(ctx, db, func(ctx context.Context) error { return l.step(ctx, db, ids) }); err != nil {
			return err
		}
		from = ids[0]
	}
}

// step takes entries from the ends of lists, so that those which are left keep their positions.
func (l oldList) step(ctx context.Context, db *mongo.Database, ids []string) error {
	documents, err := findAll[bson.Raw](ctx, db.Collection(l.collection), bson.M{"_id": oneOf(ids...), l.field: bson.M{"$exists": true}},
		options.Find().SetProjection(ascending(l.field, "waiting_on", "parents", "children", "last_done")).SetSort(ascending("_id")))
	if err != nil {
		return err
	}
	var owners, edges []mongo.WriteModel
	for room := listEntriesPerStep; room > 0 && len(documents) > 0; documents = documents[1:] {
		var list []string
		if err := documents[0].Lookup(l.field).Unmarshal(&list); err != nil {
			return err
		}
		start := max(len(list)-room, 0)
		tail := listTail{owner: idOf(documents[0]), document: documents[0], start: start, ids: list[start:]}
		converted, err := l.convert(ctx, db, tail)
		if err != nil {
			return err
		}
		update := bson.M{"$set": converted.set}
		if start > 0 {
			converted.set[l.field] = list[:start]
		} else {
			update["$unset"] = bson.M{l.field: true, "waiting_on": true}
		}
		owners, edges = append(owners, mongo.NewUpdateOneModel().SetFilter(byID(tail.owner)).SetUpdate(update)), append(edges, converted.edges...)
		room -= len(tail.ids)
	}
	if err := bulkWrite(ctx, db.Collection(l.collection), owners); err != nil {
		return err
	}
	return bulkWrite(ctx, db.Collection(edgesName), edges)
}

// count stores the list's whole length, which only its first step sees.
func (t listTail) count(field string) bson.M {
	if !t.document.Lookup(field).IsZero() {
		return bson.M{}
	}
	return bson.M{field: t.start + len(t.ids)}
}

func convertDependsOn(_ context.Context, _ *mongo.Database, tail listTail) (conversion, error) {
	var old struct {
		WaitingOn []string `bson:"waiting_on"`
	}
	err := bson.Unmarshal(tail.document, &old)
	c := conversion{set: tail.count("parents")}
	if len(old.WaitingOn) > 0 {
		c.set["open_parents"] = len(old.WaitingOn)
	}
	for i, parent := range tail.ids {
		edge := record.Edge{ID: record.EdgeID(parent, tail.owner), Parent: parent, Child: tail.owner, Position: tail.start + i, Open: slices.Contains(old.WaitingOn, parent)}
		c.edges = append(c.edges, mongo.NewInsertOneModel().SetDocument(edge))
	}
	return c, err
}

func convertDependents(_ context.Context, _ *mongo.Database, tail listTail) (conversion, error) {
	c := conversion{set: tail.count("children")}
	for i, child := range tail.ids {
		c.edges = append(c.edges, mongo.NewUpdateOneModel().SetFilter(byID(record.EdgeID(tail.owner, child))).SetUpdate(bson.M{"$set": bson.M{"rank": tail.start + i + 1}}))
	}
	return c, nil
}

func convertMembers(ctx context.Context, db *mongo.Database, tail listTail) (conversion, error) {
	done, err := findAll[record.Task](ctx, db.Collection(tasksName), bson.M{"_id": oneOf(tail.ids...), "state": model.TaskSucceeded},
		options.Find().SetProjection(ascending("retries", "retries_used")).SetSort(ascending("_id")).SetHint(ascending("_id")))
	c := conversion{set: bson.M{}}
	if len(done) > 0 && tail.document.Lookup("last_done").IsZero() {
		c.set["last_done"] = done[len(done)-1].ID
	}
	for _, t := range slices.Backward(done) {
		if t.RetriesUsed >= t.Retries {
			c.set["out_of_retries"] = t.ID
		}
		if t.Retries == 0 {
			c.set["runs_once"] = t.ID
		}
	}
	return c, err
}
