package trace

import (
	"bufio"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
)

// role is what a column holds.
type role int

const (
	submittedColumn role = iota
	startColumn
	endColumn
	dateColumn // these two are loose titles, which count only where no better one does
	clockColumn
	durationColumn
	cpusColumn
	memoryColumn
	nameColumn
	userColumn
	idColumn
	roles
)

// titles lists each role's names, best first, in lower case and without punctuation.
var titles = [roles][]string{
	submittedColumn: strings.Fields(`submitted submittedat submit submittime submittedtime submittedon submitdate submission
		submissiontime submissiondate timesubmit queuedat queued enqueuedat enqueued created createdat createtime createdtime
		createdon creationtime arrival arrivaltime arrived arrivedat eligible`),
	dateColumn:  strings.Fields(`timestamp datetime date day`),
	clockColumn: strings.Fields(`time timeofday`),
	startColumn: strings.Fields(`start started startedat starttime startedtime startdate timestart begin begintime`),
	endColumn: strings.Fields(`end ended endedat endtime enddate timeend finish finished finishedat finishtime completed
		completedat completiontime stop stoppedat stoptime`),
	durationColumn: strings.Fields(`duration runtime elapsed elapsedraw elapsedtime walltime wallclock executiontime exectime
		runduration jobduration taskduration buildduration timetaken servicetime dur`),
	cpusColumn: strings.Fields(`cpus cpu ncpus alloccpus reqcpus numcpus cpucount cores ncores numcores cpucores vcpus vcpu
		processors procs nprocs`),
	memoryColumn: strings.Fields(`memory mem reqmem ram`),
	nameColumn:   strings.Fields(`name jobname taskname job task workflowname workflow executable command`),
	userColumn:   strings.Fields(`user username owner submitter submittedby actor userid uid account project`),
	idColumn:     strings.Fields(`jobid taskid id jobidraw jobnumber`),
}

var (
	notAlphanumeric = regexp.MustCompile(`[^\pL\d]+`)
	separatorLine   = regexp.MustCompile(`(?i)^"?sep=(.)"?[\s,;]*$`)
	// sacctFixedWidth matches titles that are padded with spaces and underlined.
	sacctFixedWidth = regexp.MustCompile(`(?m)^[\w ]*\b(?:JobID|JobName|Submit|Elapsed)\b[\w ]*\n-+(?: -+)+ *$`)
	// sacctFreeText matches the titles, other than JobName, of sacct's columns that may hold a |.
	sacctFreeText = regexp.MustCompile(`Comment$|^(?:Constraints|Extra|SubmitLine|WorkDir)$`)
)

// maxPreambleBytes is how far into a file the header must end.
const maxPreambleBytes = 80 << 10

// column is where a role's values are. Its title is empty if the file has no such column.
type column struct {
	index int
	title string
	unit  string
	rank  int
}

type header struct {
	columns   [roles]column
	cells     []string
	ids       []int // the columns whose titles suggest an id
	separator rune
	twice     string        // the title of a time or run time that stands over two columns
	buffer    *bufio.Reader // spares encoding/csv a new one for each row
}

func (h *header) has(r role) bool { return h.columns[r].title != "" }

func (h *header) hasSubmitTime() bool { return h.has(submittedColumn) || h.has(startColumn) }

func (h *header) complete() bool {
	return h.hasSubmitTime() && (h.has(durationColumn) || h.has(endColumn))
}

// timeColumn is the column that gives submit times.
func (h *header) timeColumn() role {
	if h.has(submittedColumn) {
		return submittedColumn
	}
	return startColumn
}

// findHeader passes over titles and comments, and returns the header and the length of the text up to its end.
func findHeader(text string) (*header, int, error) {
	separators, advice, number, end := ",;\t|", "", 0, 0
	for line := range strings.Lines(text) {
		if number, end = number+1, end+len(line); end > maxPreambleBytes {
			break
		}
		if match := separatorLine.FindStringSubmatch(line); match != nil {
			separators = match[1] + ",;\t|"
			continue
		}
		for _, separator := range separators {
			switch h := parseHeader(line, separator); {
			case h.complete() && h.twice != "":
				return nil, 0, errors.Errorf("line %d: two columns are called %q: rename or remove one", number, clip(h.twice))
			case h.complete():
				return h, end, nil
			case advice == "":
				advice = h.lack()
			}
		}
	}
	return nil, 0, errors.New(cmp.Or(advice, "it is not a trace in CSV, Standard Workload Format or GitHub Actions JSON: a CSV trace "+
		"needs a header such as submitted,duration,name,user, with commas, semicolons, tabs or | between the columns (for sacct, "+
		"use --parsable2)"))
}

func (h *header) lack() string {
	found := strconv.Quote(clip(strings.Join(h.cells, ", ")))
	switch {
	case h.hasSubmitTime():
		return "no column among " + found + " gives the run time: call one duration, or give start and end"
	case h.has(durationColumn) || h.has(endColumn):
		return "no column among " + found + " gives the submit time: call one submitted or start"
	}
	return ""
}

func parseHeader(line string, separator rune) *header {
	h := &header{separator: separator, buffer: bufio.NewReader(nil)}
	h.cells, _ = h.split(line)
	for index, title := range h.cells {
		r, found, ok := recognise(strings.TrimSpace(title))
		if !ok {
			continue
		}
		if found.index = index; r == idColumn {
			h.ids = append(h.ids, index)
		}
		if held := h.columns[r]; !h.has(r) || found.rank < held.rank {
			h.columns[r] = found
		} else if found.rank == held.rank && found.unit == held.unit && r <= durationColumn {
			h.twice = title
		}
	}
	for _, loose := range []role{dateColumn, clockColumn} {
		if !h.hasSubmitTime() {
			h.columns[submittedColumn], h.columns[loose] = h.columns[loose], column{}
		}
	}
	return h
}

// recognise reads titles such as "Submit Time", "durationMs" and "Memory (GiB)".
func recognise(title string) (role, column, bool) {
	// Without its first letter, the µs of a file from Windows would be read as seconds.
	key := notAlphanumeric.ReplaceAllString(strings.ToLower(strings.ReplaceAll(title, "\xb5s", "us")), "")
	for r := range roles {
		for rank, name := range titles[r] {
			rest, found := strings.CutPrefix(key, name)
			if unit := strings.TrimPrefix(rest, "in"); found && r.takes(unit) {
				return r, column{title: title, unit: unit, rank: rank}, true
			}
		}
	}
	return 0, column{}, false
}

func (r role) takes(unit string) bool {
	switch r {
	case submittedColumn, startColumn, endColumn, dateColumn, clockColumn:
		if slices.Contains([]string{"utc", "gmt", "epoch", "unix", "ts", "timestamp"}, unit) {
			return true
		}
		return unit == "" || timeUnit(unit) != 0
	case durationColumn:
		return unit == "" || unit == "hhmmss" || unit == "hhmm" || unit == "mmss" || timeUnit(unit) != 0
	case memoryColumn:
		return unit == "" || memoryUnit(unit) != 0
	default:
		return unit == ""
	}
}

// timeUnit returns 0 for a word that is no unit of time.
func timeUnit(word string) time.Duration {
	switch word {
	case "ns", "nanos", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "μs", "usec", "micros", "microseconds":
		return time.Microsecond
	case "ms", "msec", "msecs", "millis", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	}
	return 0
}
