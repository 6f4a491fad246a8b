package store

import (
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"
)

// keys returns the ids of the records that the filter matches, without loading those. match must say the same of
// records that are not written yet.
func (t *Table[T]) keys(filter bson.M, match func(*T) bool) (ids []string) {
	documents, err := findAll[bson.Raw](t.tx.ctx, t.collection, filter, options.Find().SetProjection(ascending("_id")))
	t.tx.fail(err)
	for _, document := range documents {
		if id := idOf(document); t.rows[id] == nil || !t.rows[id].changed {
			ids = append(ids, id)
		}
	}
	for _, id := range t.changed {
		if value := t.rows[id].value; value != nil && match(value) {
			ids = append(ids, id)
		}
	}
	return ids
}
