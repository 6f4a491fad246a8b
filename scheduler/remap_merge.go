package scheduler

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/musterfleet/muster/model"
)

// Merge unites the results of plug-ins, in order of their names. Equal values agree, different lists of strings are
// joined, and anything else is a clash, which is returned in words.
func Merge(results map[string]model.Params) (merged model.Params, clash string) {
	merged = model.Params{}
	names := slices.Sorted(maps.Keys(results))
	for i, name := range names {
		for _, key := range slices.Sorted(maps.Keys(results[name])) {
			value := results[name][key]
			if merged[key] == nil {
				merged[key] = value
				continue
			}
			if slices.ContainsFunc(names[:i], func(earlier string) bool { return sameValue(results[earlier][key], value) }) {
				continue
			}
			have, isList := stringList(merged[key])
			more, isListToo := stringList(value)
			if !isList || !isListToo {
				first := names[slices.IndexFunc(names, func(earlier string) bool { return results[earlier][key] != nil })]
				return nil, fmt.Sprintf("plug-ins %s and %s set %q to different values", first, name, key)
			}
			merged[key], _ = json.Marshal(append(have, more...)) // strings always encode
		}
	}
	return merged, ""
}

// sameValue compares meanings, so that spacing, the order of keys and 1 against 1.0 make no clash.
func sameValue(a, b json.RawMessage) bool {
	var x, y any
	return bytes.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func stringList(value json.RawMessage) (list []string, ok bool) {
	var items []*string
	if json.Unmarshal(value, &items) != nil || items == nil || slices.Contains(items, nil) {
		return nil, false
	}
	for _, item := range items {
		list = append(list, *item)
	}
	return list, true
}
