// Package trace reads and writes workloads: when each task was submitted, and how long it ran.
//
// A row that cannot be used is counted and left out. A spelling that has two readings stops the whole file, because a
// guess would be wrong in every row.
package trace

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

// Limits on what Read accepts.
const (
	MaxBytes     = 256 << 20 // both as given and unzipped
	MaxLineBytes = 1 << 20   // JSON is exempt, since a page of it is one line
	MaxRows      = 2_000_000
	MaxDuration  = 366 * 24 * time.Hour
)

// The values of Trace.Format.
const (
	FormatCSV    = "CSV"
	FormatSWF    = "Standard Workload Format"
	FormatGitHub = "GitHub Actions JSON"
)

// Task is one piece of work.
type Task struct {
	Submitted  time.Time
	Duration   time.Duration
	Name, User string
	Resources  model.Resources // zero when not given
}

// Trace is a workload, with an account of how it was read.
type Trace struct {
	Tasks   []Task // stably sorted by Submitted, which is in UTC
	Format  string
	Skipped map[string]int // rows left out, by cause
	Notes   []string       // assumptions worth telling the user
}

// Read tells the format from the content, and uses name only in errors. A trace that it returns has at least one task.
func Read(name string, r io.Reader) (*Trace, error) {
	c := &collector{Trace: Trace{Skipped: map[string]int{}}, ids: map[string]bool{}}
	if err := c.read(r); err != nil {
		return nil, errors.Wrap(err, name)
	}
	slices.SortStableFunc(c.Tasks, bySubmitted)
	result := c.Trace
	return &result, nil
}

func bySubmitted(a, b Task) int { return a.Submitted.Compare(b.Submitted) }

// cause is why a row cannot be used. Any other error refuses the file.
type cause string

func (c cause) Error() string { return string(c) }

const (
	noSubmitTime     cause = "no submit time"
	noRunTime        cause = "no run time"
	negativeTime     cause = "negative time"
	negativeRunTime  cause = "negative run time"
	unreadableTime   cause = "unreadable time"
	unreadableRun    cause = "unreadable run time"
	unreadableCPUs   cause = "unreadable number of CPUs"
	unreadableMemory cause = "unreadable amount of memory"
	overlongRun      cause = "run time of over a year"
	neverStarted     cause = "never started"
	notFinished      cause = "not finished"
	repeatedID       cause = "repeated job id"
	partOfJob        cause = "part of another job"
	carriedOver      cause = "copied from an earlier attempt"
	tooManyCells     cause = "more cells than the header"
	tooFewFields     cause = "too few fields"
)

// collector applies the rules that all formats share.
type collector struct {
	Trace
	ids          map[string]bool
	rows         int
	firstSkipped string
}

func (c *collector) read(r io.Reader) error {
	text, err := c.readText(r)
	if err != nil {
		return err
	}
	if err := c.parse(text); err != nil {
		return err
	}
	if c.rows == 0 {
		return errors.Errorf("it was read as %s, and holds no tasks", c.Format)
	}
	if len(c.Tasks) == 0 {
		return errors.Errorf("it was read as %s, and no row can be used (%s); see %s", c.Format, c.causes(), c.firstSkipped)
	}
	return nil
}

func (c *collector) parse(text string) error {
	text = unfence(text)
	if start := jsonStart.FindStringSubmatchIndex(text); start != nil {
		c.Format = FormatGitHub
		return c.readGitHub(blank(text[:start[2]]) + text[start[2]:])
	}
	if err := checkLines(text); err != nil {
		return err
	}
	if looksLikeSWF(text) {
		c.Format = FormatSWF
		return c.readSWF(text)
	}
	c.Format = FormatCSV
	return c.readCSV(text)
}

// place is where a row is, such as line 7 or job 7.
type place struct {
	kind   string
	number int
}

func (p place) String() string { return fmt.Sprintf("%s %d", p.kind, p.number) }

// add takes the result of reading one row. The id may be empty.
func (c *collector) add(at place, id string, task Task, err error) error {
	if c.rows++; c.rows > MaxRows {
		return tooManyRows()
	}
	if err = cmp.Or(err, c.check(id, task)); err == nil {
		if id != "" {
			c.ids[id] = true
		}
		c.Tasks = append(c.Tasks, task)
		return nil
	}
	var why cause
	if !errors.As(err, &why) {
		return errors.Wrap(err, at.String())
	}
	if len(c.Skipped) == 0 {
		c.firstSkipped = at.String()
	}
	c.Skipped[string(why)]++
	return nil
}

func (c *collector) check(id string, task Task) error {
	switch {
	case task.Duration < 0:
		return negativeRunTime
	case task.Duration > MaxDuration:
		return overlongRun
	case c.ids[id]:
		return repeatedID
	}
	return nil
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

func tooManyRows() error {
	return errors.Errorf("it has more than %d rows: cut it to a shorter period", MaxRows)
}
