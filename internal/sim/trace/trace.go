// Package trace reads and writes workloads: when each task was submitted, and how long it ran.
//
// A row that cannot be used is counted and left out. The whole file is refused if more than a tenth of its rows cannot
// be read, or if a spelling has two readings, because a guess would be wrong in every row.
package trace

import (
	"io"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

// Limits on what Read accepts.
const (
	MaxBytes    = 256 << 20 // unzipped
	MaxRows     = 2_000_000
	MaxDuration = 366 * 24 * time.Hour
)

var errTooManyRows = errors.Errorf("it has more than %d rows: cut it to a shorter period", MaxRows)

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
	// SizeErr is set if the tasks' CPUs and memory are ambiguous, or unreadable in more than a tenth of the rows. A caller
	// that uses them must stop.
	SizeErr error
}

// Read tells the format from the content, and uses name only in errors. A trace that it returns has at least one task.
func Read(name string, r io.Reader) (*Trace, error) {
	c := &collector{Trace: Trace{Skipped: map[string]int{}}}
	if err := c.read(r); err != nil {
		return nil, errors.Wrap(err, name)
	}
	slices.SortStableFunc(c.Tasks, bySubmitted)
	result := c.Trace
	return &result, nil
}

func bySubmitted(a, b Task) int { return a.Submitted.Compare(b.Submitted) }

func (c *collector) read(r io.Reader) error {
	text, err := readText(r)
	if err != nil {
		return err
	}
	switch start := jsonStart.FindStringSubmatchIndex(text); {
	case start != nil:
		c.Format, err = FormatGitHub, c.readGitHub(text, start[2])
	case sacctFixedWidth.MatchString(text[:min(len(text), maxPreambleBytes)]):
		err = errors.New("it is sacct's fixed-width output, which cuts values short: run sacct with --parsable2 " +
			"--format JobID,JobName,User,Submit,Start,End,Elapsed,AllocCPUS,ReqMem")
	case looksLikeSWF(text):
		c.Format, err = FormatSWF, c.readSWF(text)
	default:
		c.Format, err = FormatCSV, c.readCSV(text)
	}
	if err != nil {
		return err
	}
	return c.finish()
}
