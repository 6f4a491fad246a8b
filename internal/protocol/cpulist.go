package protocol

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
)

// ParseCPUList reads a list such as "0-3,8" and returns its numbers in order, each once. An empty list is valid.
func ParseCPUList(text string) ([]int, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	var listed []bool
	for item := range strings.SplitSeq(text, ",") {
		first, last, ok := parseRange(strings.TrimSpace(item))
		if !ok {
			return nil, errors.Errorf("%.40q is not a CPU or a rising range of CPUs from 0 to %d; write a list such as 0-3,8", item, MaxCPUs-1)
		}
		listed = append(listed, make([]bool, max(0, last+1-len(listed)))...)
		for id := first; id <= last; id++ {
			listed[id] = true
		}
	}
	var ids []int
	for id, in := range listed {
		if in {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func parseRange(item string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 16)
	high, highErr := strconv.ParseUint(to, 10, 16)
	return int(low), int(high), lowErr == nil && highErr == nil && low <= high && high < MaxCPUs
}

// FormatCPUList writes CPU or zone numbers as Linux does, such as "0-3,8". They may come in any order.
func FormatCPUList(cpus []int) string {
	cpus = slices.Compact(slices.Sorted(slices.Values(cpus)))
	var spans []string
	for first := 0; first < len(cpus); {
		last := first
		for last+1 < len(cpus) && cpus[last+1] == cpus[last]+1 {
			last++
		}
		span := strconv.Itoa(cpus[first])
		if last > first {
			span += "-" + strconv.Itoa(cpus[last])
		}
		spans, first = append(spans, span), last+1
	}
	return strings.Join(spans, ",")
}
