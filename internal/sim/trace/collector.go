package trace

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"
)

// cause is why a row is left out. Any other error refuses the file.
type cause string

func (c cause) Error() string { return string(c) }

// These rows were understood, and hold no task.
const (
	noSubmitTime    cause = "no submit time"
	noRunTime       cause = "no run time"
	negativeTime    cause = "negative time"
	negativeRunTime cause = "negative run time"
	overlongRun     cause = "run time of over a year"
	neverStarted    cause = "never started"
	notFinished     cause = "not finished"
	repeatedID      cause = "repeated job id"
	partOfJob       cause = "part of another job"
	carriedOver     cause = "copied from an earlier attempt"
)

// These could not be read. A size that cannot be read leaves its row in.
const (
	unreadableTime   cause = "unreadable time"
	unreadableRun    cause = "unreadable run time"
	tooManyCells     cause = "more cells than the header"
	tooFewFields     cause = "too few fields"
	unreadableCPUs   cause = "unreadable number of CPUs"
	unreadableMemory cause = "unreadable amount of memory"
)

// inCell adds the column and the value to a cause. Other errors name their value themselves.
func inCell(err error, column, value string) error {
	if errors.As(err, new(cause)) {
		return errors.WithMessagef(err, "column %q holds %q", clip(column), clip(value))
	}
	return err
}

// place is where a row is, such as line 7 or job 7.
type place struct {
	kind   string
	number int
}

func (p place) String() string { return fmt.Sprintf("%s %d", p.kind, p.number) }

// entry is the result of reading one row.
type entry struct {
	at      place
	task    Task
	sizeErr error    // why the task lacks its CPUs or memory
	ids     []string // one for each column that may be an id
	content uint64   // equal for rows that are the same in every cell
}

var contentSeed = maphash.MakeSeed()

func hashCells(cells []string) uint64 {
	return maphash.String(contentSeed, strings.Join(cells, "\x00"))
}

// tally counts errors, and keeps the first.
type tally struct {
	count int
	first error
}

func (t *tally) add(at place, err error) {
	if t.count++; t.first == nil {
		t.first = errors.WithMessage(err, at.String())
	}
}

// idCandidate follows a column that may be an id.
type idCandidate struct {
	contents map[string]uint64 // by id
	repeats  []int             // indexes of tasks
	refuted  bool              // an id stood on two rows that differ
}

// collector applies the rules that all formats share.
type collector struct {
	Trace
	rows                         int
	skipped, unreadable, unsized tally
	candidates                   []*idCandidate
}

// add keeps a row's task, or counts the cause in err.
func (c *collector) add(e entry, err error) error {
	if c.rows++; c.rows > MaxRows {
		return errTooManyRows
	}
	var why cause
	switch {
	case err != nil && !errors.As(err, &why):
		return errors.Wrap(err, e.at.String())
	case err != nil:
	case e.task.Duration < 0:
		why = negativeRunTime
	case e.task.Duration > MaxDuration:
		why = overlongRun
	default:
		c.keep(e)
		return nil
	}
	c.Skipped[string(why)]++
	c.skipped.add(e.at, cmp.Or[error](err, why))
	if why == unreadableTime || why == unreadableRun || why == tooManyCells || why == tooFewFields {
		c.unreadable.add(e.at, err)
	}
	return nil
}

func (c *collector) keep(e entry) {
	if e.sizeErr != nil {
		c.unsized.add(e.at, e.sizeErr)
		if c.SizeErr == nil && !errors.As(e.sizeErr, new(cause)) {
			c.SizeErr = errors.Wrap(e.sizeErr, e.at.String())
		}
	}
	for i, id := range e.ids {
		if i == len(c.candidates) {
			c.candidates = append(c.candidates, &idCandidate{contents: map[string]uint64{}})
		}
		column := c.candidates[i]
		switch content, seen := column.contents[id]; {
		case id == "":
		case !seen:
			column.contents[id] = e.content
		case content == e.content:
			column.repeats = append(column.repeats, len(c.Tasks))
		default:
			column.refuted = true
		}
	}
	c.Tasks = append(c.Tasks, e.task)
}

// finish judges the file as a whole.
func (c *collector) finish() error {
	switch jobs := c.rows - c.Skipped[string(partOfJob)]; {
	case c.rows == 0:
		return errors.Errorf("it was read as %s, and holds no tasks", c.Format)
	case c.unreadable.count*10 > jobs:
		return errors.Errorf("%d of %d rows cannot be read, which is more than a tenth: correct or remove them, starting with %v",
			c.unreadable.count, jobs, c.unreadable.first)
	case len(c.Tasks) == 0:
		return errors.Errorf("it was read as %s, and no row can be used (%s); see %v", c.Format, c.causes(), c.skipped.first)
	case c.unreadable.count > 0:
		c.note("the first row that cannot be read is " + c.unreadable.first.Error())
	}
	if c.unsized.count > 0 {
		summary := fmt.Sprintf("the CPUs or memory of %d of %d tasks cannot be read", c.unsized.count, len(c.Tasks))
		c.note(fmt.Sprintf("%s, and count as not given; see %v", summary, c.unsized.first))
		if c.SizeErr == nil && c.unsized.count*10 > len(c.Tasks) {
			c.SizeErr = errors.Errorf("%s, which is more than a tenth; see %v", summary, c.unsized.first)
		}
	}
	c.dropRepeats()
	return nil
}

// dropRepeats goes by the first column that proved to be an id. Without one, identical rows are separate tasks.
func (c *collector) dropRepeats() {
	i := slices.IndexFunc(c.candidates, func(column *idCandidate) bool { return !column.refuted && len(column.contents) > 0 })
	if i < 0 {
		return
	}
	kept := c.Tasks[:0]
	for index, task := range c.Tasks {
		if _, repeated := slices.BinarySearch(c.candidates[i].repeats, index); repeated {
			c.Skipped[string(repeatedID)]++
		} else {
			kept = append(kept, task)
		}
	}
	c.Tasks = kept
}

func (c *collector) note(text string) {
	if !slices.Contains(c.Notes, text) {
		c.Notes = append(c.Notes, text)
	}
}

func (c *collector) causes() string {
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(c.Skipped)) {
		parts = append(parts, fmt.Sprintf("%s: %d", why, c.Skipped[why]))
	}
	return strings.Join(parts, ", ")
}
