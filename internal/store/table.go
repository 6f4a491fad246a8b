package store

import (
	"slices"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
)

// Table is a transaction's view of one collection. It reads each record once, hands everyone the same copy, and
// writes the saved ones back together. MongoDB aborts the transaction if one of those changed after it was read.
//
// A failed read looks like a missing record. The transaction remembers the error, and is not committed.
type Table[T any] struct {
	tx         *Tx
	collection *mongo.Collection
	rows       map[string]*row[T]
	changed    []string
	searched   map[[2]string]bool // the values of unique fields that have been looked for

	revision func(*T) *int64 // nil when records have none
	encode   func(*T) ([]byte, error)
	// anyOrder is true if no change to a record can take a unique value that another frees.
	anyOrder bool
}

type row[T any] struct {
	value   *T       // nil when there is no such record
	read    bson.Raw // as it was stored, if it was
	changed bool
}

func newTable[T any](tx *Tx, name string) *Table[T] {
	t := &Table[T]{
		tx: tx, collection: tx.db.Collection(name), rows: map[string]*row[T]{}, searched: map[[2]string]bool{},
		encode: func(value *T) ([]byte, error) { return bson.Marshal(value) },
	}
	tx.flushes = append(tx.flushes, t.flush)
	return t
}

// Load reads the records that have not been read yet, in one query.
func (t *Table[T]) Load(ids ...string) {
	var missing []string
	for _, id := range ids {
		if t.rows[id] == nil {
			t.rows[id] = &row[T]{}
			missing = append(missing, id)
		}
	}
	if len(missing) > 0 {
		t.find(bson.M{"_id": oneOf(missing...)})
	}
}

// find reads what the filter matches, except where the transaction already has its own copy.
func (t *Table[T]) find(filter bson.M) {
	if t.tx.err != nil {
		return
	}
	documents, err := findAll[bson.Raw](t.tx.ctx, t.collection, filter)
	t.tx.fail(err)
	documents = slices.DeleteFunc(documents, func(document bson.Raw) bool {
		known := t.rows[idOf(document)]
		return known != nil && known.read != nil
	})
	values := make([]*T, len(documents))
	t.tx.fail(inParallel(len(documents), func(i int) error {
		values[i] = new(T)
		return errors.Wrapf(decode(documents[i], values[i]), "decoding %s of %s", idOf(documents[i]), t.collection.Name())
	}))
	for i, document := range documents {
		t.rows[idOf(document)] = &row[T]{value: values[i], read: document}
	}
}

func idOf(document bson.Raw) string { return document.Lookup("_id").StringValue() }

// loadBy is Load for another unique field.
func (t *Table[T]) loadBy(field string, values ...string) {
	var missing []string
	for _, value := range values {
		if key := [2]string{field, value}; !t.searched[key] {
			t.searched[key], missing = true, append(missing, value)
		}
	}
	if len(missing) > 0 {
		t.find(bson.M{field: oneOf(missing...)})
	}
}

// with returns the record whose unique field has the value, or nil. match must say the same.
func (t *Table[T]) with(field, value string, match func(*T) bool) *T {
	t.loadBy(field, value)
	for _, r := range t.rows {
		if r.value != nil && match(r.value) {
			return r.value
		}
	}
	return nil
}

// Get returns the record, or nil.
func (t *Table[T]) Get(id string) *T {
	t.Load(id)
	return t.rows[id].value
}

// Save has the record written: one that Get returned, or a new one.
func (t *Table[T]) Save(id string, value *T) {
	r := t.touch(id)
	r.value = value
	if t.revision != nil {
		*t.revision(value)++
	}
}

// Delete removes a record that Get returned.
func (t *Table[T]) Delete(id string) { t.touch(id).value = nil }

func (t *Table[T]) touch(id string) *row[T] {
	r := t.rows[id]
	if r == nil {
		r = &row[T]{}
		t.rows[id] = r
	}
	if !r.changed {
		r.changed = true
		t.changed = append(t.changed, id)
	}
	return r
}

// updated lists the changed records that existed before, which are the only ones that anyone can be waiting on.
func (t *Table[T]) updated() []string {
	var ids []string
	for _, id := range t.changed {
		if t.rows[id].read != nil {
			ids = append(ids, id)
		}
	}
	return ids
}
