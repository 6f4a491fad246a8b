package scheduler

import (
	"strconv"
	"time"

	"github.com/musterfleet/muster/model"
)

// countOf writes "1 host" or "2 hosts".
func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// spanOf writes a measured time without the digits that nobody reads.
func spanOf(d time.Duration) string {
	unit := time.Second
	if d < 10*time.Second {
		unit = time.Millisecond
	}
	return model.Duration(max(d, 0).Round(unit)).String()
}
