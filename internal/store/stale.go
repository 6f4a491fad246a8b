package store

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/bson"
)

// fieldsOf returns the names under which a record's own fields are stored. Any other is derived.
func fieldsOf[T any]() map[string]bool {
	own := map[string]bool{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("bson"), ","); name != "" && name != "-" {
			own[name] = true
		}
	}
	return own
}

// staleFields returns the derived fields in which two documents differ.
func staleFields(stored, fresh bson.Raw, own map[string]bool) (stale []string) {
	if bytes.Equal(stored, fresh) {
		return nil
	}
	for _, document := range []bson.Raw{stored, fresh} {
		elements, _ := document.Elements() // both have been through the codec
		for _, element := range elements {
			if name := element.Key(); !own[name] && !stored.Lookup(name).Equal(fresh.Lookup(name)) {
				stale = append(stale, name)
			}
		}
	}
	slices.Sort(stale)
	return slices.Compact(stale)
}
