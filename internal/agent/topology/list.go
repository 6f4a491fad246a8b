package topology

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/scheduler/numa"
)

// maxID is the highest CPU number that Linux can be built for. It bounds what a range can expand to.
const maxID = 8191

// ParseList reads a list such as "0-3,8" and returns its numbers in order, each once. An empty list is valid.
func ParseList(text string) ([]int, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	var listed []bool
	for item := range strings.SplitSeq(text, ",") {
		first, last, ok := parseRange(strings.TrimSpace(item))
		if !ok {
			return nil, errors.Errorf("%.40q is not a CPU or a rising range of CPUs from 0 to %d; write a list such as 0-3,8", item, maxID)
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
	first, firstOK := parseID(from)
	last, lastOK := parseID(to)
	return first, last, firstOK && lastOK && first <= last
}

func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 16)
	return int(id), err == nil && id <= maxID
}

// FormatList writes numbers in the form that ParseList reads.
func FormatList(ids []int) string {
	return numa.CPUList(slices.Compact(slices.Sorted(slices.Values(ids))))
}

// parseMask reads a bit mask such as "00000003,f0000000": words of 32 bits, the highest first.
func parseMask(text string) ([]int, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	var ids []int
	words := strings.Split(text, ",")
	slices.Reverse(words)
	for i, digits := range words {
		word, err := strconv.ParseUint(digits, 16, 32)
		if err != nil || word != 0 && i*32 > maxID {
			return nil, errors.Errorf("%.40q is not part of a mask of CPUs from 0 to %d", digits, maxID)
		}
		for ; word != 0; word &= word - 1 {
			ids = append(ids, i*32+bits.TrailingZeros64(word))
		}
	}
	return ids, nil
}
