//go:build chaos

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

// evidence is all that the verdict rests on.
type evidence struct {
	// What the tasks wrote, what the provider billed, and what was done to them.
	runs   []run
	books  []entry
	harms  []harm
	faults []*fault

	// What the API said, by task: at submission, during the run, and at its end.
	receipts map[string]receipt
	glimpses map[string]model.Task
	results  map[string]model.Task
	endings  map[string]int // events of a final state
}

// run is one start of a task's command. It has no end if it was killed.
type run struct {
	task, host      string
	attempt, status int
	start, end      time.Time
}

// entry is a machine in the provider's books. terminated is when Muster asked for its end, if it was still there.
type entry struct {
	id, host                   string
	launched, terminated, gone time.Time
}

func (e entry) billedAt(at time.Time) bool {
	return !at.Before(e.launched) && (e.gone.IsZero() || at.Before(e.gone))
}

// harm is a time in which a host was kept from speaking. It has no end if the machine was reclaimed.
type harm struct {
	host     string
	from, to time.Time
}

type receipt struct {
	sent    time.Time
	retries int
}

// readJournal returns the runs in order of their starts.
func readJournal(text string) ([]run, error) {
	var runs []run
	open := map[run]int{}
	for line := range strings.Lines(text) {
		var (
			key    run
			what   string
			nanos  int64
			status int
		)
		if _, err := fmt.Sscan(line, &what, &key.task, &key.attempt, &key.host, &nanos, &status); err != nil {
			return nil, errors.Wrapf(err, "reading the journal's line %q", line)
		}
		if what == "start" {
			open[key] = len(runs)
			key.start = time.Unix(0, nanos)
			runs = append(runs, key)
		} else if i, started := open[key]; started {
			runs[i].end, runs[i].status = time.Unix(0, nanos), status
		} else {
			return nil, errors.Errorf("the journal's line %q ends what never started", line)
		}
	}
	slices.SortStableFunc(runs, func(a, b run) int { return a.start.Compare(b.start) })
	return runs, nil
}
