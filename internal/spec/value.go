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

func (c *checker) atMost(path string, count, limit int, things string) bool {
	if count > limit {
		c.addf(path, "has %d %s, and the limit is %d", count, things, limit)
	}
	return count <= limit
}

func checkRange[T cmp.Ordered](c *checker, path string, value, least, most T) {
	switch {
	case cmp.Less(value, least): // unlike <, true for NaN
		c.addf(path, "%v is too low: the least is %v", value, least)
	case value > most:
		c.addf(path, "%v is too high: the most is %v", value, most)
	}
}

func (c *checker) duration(path string, value model.Duration, least time.Duration) {
	checkRange(c, path, value, model.Duration(least), maxDuration)
}

// checkChoice also gives the value its usual spelling.
func checkChoice[T ~string](c *checker, path, kind string, value *T, choices ...T) bool {
	names := make([]string, len(choices))
	for i, choice := range choices {
		if fold(string(choice)) == fold(string(*value)) {
			*value = choice
			return true
		}
		names[i] = string(choice)
	}
	if *value == "" {
		c.addf(path, "is missing: use one of %s", strings.Join(names, ", "))
	} else {
		c.addf(path, "unknown %s %s%s", kind, quote(string(*value)), suggestOrList(string(*value), names))
	}
	return false
}

// fold makes max_hosts, Max-Hosts and maxHosts the same word.
func fold(word string) string {
	return strings.ToLower(strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, word))
}

func (c *checker) resources(path string, resources *model.Resources) {
	checkRange(c, path+".cpus", resources.CPUs, 0, maxCPUs)
	checkRange(c, path+".memory", resources.Memory, 0, maxMemory)
	dropEmptyMap(&resources.Devices)
	if !c.atMost(path+".devices", len(resources.Devices), maxDeviceKinds, "kinds of device") {
		return
	}
	for _, kind := range slices.Sorted(maps.Keys(resources.Devices)) {
		at := keyPath(path+".devices", kind)
		c.passes(at, checkKey("device", kind))
		checkRange(c, at, resources.Devices[kind], 0, maxDevices)
	}
}

// uniqueName checks the name of the item at path, and records it in seen. Names that differ only in case clash,
// as they would in a file name on macOS.
func (c *checker) uniqueName(path, kind, name string, seen map[string]string) {
	if !c.passes(path+".name", CheckName(kind, name)) {
		return
	}
	if first, taken := seen[strings.ToLower(name)]; taken {
		c.addf(path+".name", "%s name %q is already used by %s", kind, name, first)
		return
	}
	seen[strings.ToLower(name)] = path
}

func setDefault[T comparable](value *T, fallback T) { *value = cmp.Or(*value, fallback) }

// dropEmptyMap and dropEmptyList do what a trip through JSON would.
func dropEmptyMap[M ~map[K]V, K comparable, V any](m *M) {
	if len(*m) == 0 {
		*m = nil
	}
}

func dropEmptyList[S ~[]E, E any](s *S) {
	if len(*s) == 0 {
		*s = nil
	}
}
