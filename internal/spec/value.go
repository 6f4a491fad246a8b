package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

const (
	maxCPUs        = 1 << 20 * model.Core
	maxMemory      = 1024 * model.TiB
	maxDuration    = model.Duration(36500 * 24 * time.Hour)
	maxDeviceKinds = 16
	maxDevices     = 1_000_000
)

// AtMost checks a count against its limit, and reports whether it is within it.
func (c *Checker) AtMost(path string, count, limit int, things string) bool {
	if count > limit {
		c.Addf(path, "has %d %s, and the limit is %d", count, things, limit)
	}
	return count <= limit
}

// CheckRange checks that a value is from least to most.
func CheckRange[T cmp.Ordered](c *Checker, path string, value, least, most T) {
	switch {
	case cmp.Less(value, least): // unlike <, true for NaN
		c.Addf(path, "%v is too low: the least is %v", value, least)
	case value > most:
		c.Addf(path, "%v is too high: the most is %v", value, most)
	}
}

// Duration checks that a value is from least to 100 years.
func (c *Checker) Duration(path string, value model.Duration, least time.Duration) {
	CheckRange(c, path, value, model.Duration(least), maxDuration)
}

// CheckChoice reports whether a value is one of the choices, and gives it that choice's spelling.
func CheckChoice[T ~string](c *Checker, path, kind string, value *T, choices ...T) bool {
	names := make([]string, len(choices))
	for i, choice := range choices {
		if fold(string(choice)) == fold(string(*value)) {
			*value = choice
			return true
		}
		names[i] = string(choice)
	}
	if *value == "" {
		c.Addf(path, "is missing: use one of %s", strings.Join(names, ", "))
	} else {
		c.Addf(path, "unknown %s %s%s", kind, Quote(string(*value)), suggestOrList(string(*value), names))
	}
	return false
}

var wordSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes max_hosts, Max-Hosts and maxHosts the same word.
func fold(word string) string { return strings.ToLower(wordSeparators.Replace(word)) }

// Resources checks the cpus, memory and devices of the value at path.
func (c *Checker) Resources(path string, resources *model.Resources) {
	CheckRange(c, path+".cpus", resources.CPUs, 0, maxCPUs)
	CheckRange(c, path+".memory", resources.Memory, 0, maxMemory)
	DropEmptyMap(&resources.Devices)
	if !c.AtMost(path+".devices", len(resources.Devices), maxDeviceKinds, "kinds of device") {
		return
	}
	for _, kind := range slices.Sorted(maps.Keys(resources.Devices)) {
		at := KeyPath(path+".devices", kind)
		c.Passes(at, checkKey("device", kind))
		CheckRange(c, at, resources.Devices[kind], 0, maxDevices)
	}
}

// UniqueName checks the name of the item at path, and records it in seen. Names that differ only in case clash,
// as they would in a file name on macOS.
func (c *Checker) UniqueName(path, kind, name string, seen map[string]string) {
	if !c.Passes(path+".name", CheckName(kind, name)) {
		return
	}
	if first, taken := seen[strings.ToLower(name)]; taken {
		c.Addf(path+".name", "%s name %q is already used by %s", kind, name, first)
		return
	}
	seen[strings.ToLower(name)] = path
}

func setDefault[T comparable](value *T, fallback T) { *value = cmp.Or(*value, fallback) }

// DropEmptyMap makes an empty map nil, so that it compares equal after a trip through JSON.
func DropEmptyMap[M ~map[K]V, K comparable, V any](m *M) {
	if len(*m) == 0 {
		*m = nil
	}
}

// DropEmptyList is DropEmptyMap for a slice.
func DropEmptyList[S ~[]E, E any](s *S) {
	if len(*s) == 0 {
		*s = nil
	}
}
