package trace

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// row holds the cells that matter, by role.
type row struct {
	cells [roles]string
	line  int
	wide  bool // it has cells beyond the header's, so some may have shifted
}

// table is a CSV file, with what its rows taken together tell about how it spells things.
type table struct {
	*collector
	*header
	body     []row
	decimal  byte // 0 if no row tells
	dayOrder dayOrder
	// dated is set when most times are dates or epoch times, rather than offsets from the start of the trace.
	dated bool
	// hasSeconds is set when some run time is spelt H:MM:SS, which makes M:SS the reading of the shorter ones.
	hasSeconds bool
}

func (c *collector) readCSV(text string) error {
	h, rest, err := findHeader(text)
	if err != nil {
		return err
	}
	t := &table{collector: c, header: h}
	if err := t.load(rest); err != nil {
		return err
	}
	if err := t.learnSpelling(); err != nil {
		return err
	}
	if !h.has(submittedColumn) {
		c.note("there is no column of submit times, so start times stand in for them")
	}
	if !h.has(durationColumn) && !h.has(startColumn) {
		c.note("there is no column of run times or start times, so run times include any wait")
	}
	c.Tasks = make([]Task, 0, len(t.body))
	for i := range t.body {
		r := &t.body[i]
		task, err := t.task(r)
		if err := c.add(place{"line", r.line}, r.value(idColumn), task, err); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) load(rows *splitter) error {
	t.body = make([]row, 0, strings.Count(rows.rest, "\n")+1)
	for rows.rest != "" {
		if t.isComment(rows.rest) {
			rows.skipLine()
			continue
		}
		r := row{line: rows.line}
		cells, err := rows.next()
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(cells, filled) || t.repeatsHeader(cells) {
			continue
		}
		r.wide = slices.ContainsFunc(cells[min(len(t.cells), len(cells)):], filled)
		for role, column := range t.columns {
			if column.title != "" && column.index < len(cells) {
				r.cells[role] = cells[column.index]
			}
		}
		r.joinDateAndTime()
		t.body = append(t.body, r)
	}
	return nil
}

// joinDateAndTime completes times that are split over two columns.
func (r *row) joinDateAndTime() {
	if clock := r.value(clockColumn); isTimeOfDay(clock) && !strings.Contains(r.cells[submittedColumn], ":") {
		if date := r.value(submittedColumn); date != "" && !isNumeric(date) {
			r.cells[submittedColumn] = date + " " + clock
		}
	}
	if date := r.value(dateColumn); date != "" {
		for _, of := range []role{submittedColumn, startColumn, endColumn} {
			if clock := r.value(of); isTimeOfDay(clock) {
				r.cells[of] = date + " " + clock
			}
		}
	}
}

// isComment spares a row whose first cell is a name or an id such as #12.
func (t *table) isComment(rest string) bool {
	if rest[0] != '#' {
		return false
	}
	line, _, _ := strings.Cut(rest, "\n")
	return t.columns[t.timeColumn()].index == 0 || strings.Count(line, string(t.separator)) < len(t.cells)-1
}

// repeatsHeader finds the seams of files that were joined.
func (t *table) repeatsHeader(cells []string) bool {
	first := t.columns[t.timeColumn()]
	return first.index < len(cells) && strings.Trim(cells[first.index], byteOrderMark+`"`) == first.title
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

// timeColumn is the column that gives submit times.
func (t *table) timeColumn() role {
	if t.has(submittedColumn) {
		return submittedColumn
	}
	return startColumn
}

// value returns a cell that is not free text, or nothing for the words that stand for no value.
func (r *row) value(of role) string {
	cell := strings.TrimPrefix(strings.TrimSpace(r.cells[of]), "'")
	if cell != "" && cell[0] >= utf8.RuneSelf {
		cell = width.Fold.String(cell)
	}
	if cell == "" || len(cell) > len("unknown") && cell[0] != '0' {
		return cell
	}
	switch strings.ToLower(cell) {
	case "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "nat", "nil", "none", "null", `\n`, "unknown",
		"0001-01-01t00:00:00z", "0000-00-00 00:00:00":
		return ""
	}
	return cell
}

// values yields the given columns' cells that are not empty.
func (t *table) values(of ...role) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range t.body {
			for _, role := range of {
				if cell := t.body[i].value(role); cell != "" && !yield(cell) {
					return
				}
			}
		}
	}
}

func (t *table) learnSpelling() (err error) {
	t.decimal = findDecimalMark(t.values(submittedColumn, startColumn, endColumn, durationColumn, cpusColumn, memoryColumn))
	for cell := range t.values(durationColumn) {
		t.hasSeconds = t.hasSeconds || strings.Count(cell, ":") == 2
	}
	if t.dayOrder, err = findDayOrder(t.values(submittedColumn, startColumn, endColumn)); err != nil {
		return err
	}
	return t.learnOrigin()
}

func (t *table) task(r *row) (Task, error) {
	if r.wide {
		return Task{}, tooManyCells
	}
	// Slurm lists the steps of job 12 after it, as 12.batch and 12.0.
	if job, _, isStep := strings.Cut(r.value(idColumn), "."); isStep && t.ids[job] {
		return Task{}, partOfJob
	}
	task := Task{Name: unguard(r.cells[nameColumn]), User: unguard(r.cells[userColumn])}
	var err error
	if task.Submitted, err = t.instant(r, t.timeColumn()); err != nil {
		return task, err
	}
	if task.Submitted.IsZero() && t.has(submittedColumn) {
		return task, noSubmitTime
	}
	if task.Submitted.IsZero() {
		return task, neverStarted
	}
	if task.Duration, err = t.runTime(r, task.Submitted); err != nil {
		return task, err
	}
	task.Resources, err = t.resources(r)
	return task, err
}

func (t *table) runTime(r *row, submitted time.Time) (time.Duration, error) {
	cell := r.value(durationColumn)
	if cell == "" {
		return t.startToEnd(r, submitted)
	}
	ran, err := t.duration(cell)
	switch {
	case err != nil:
		return 0, err
	case ran == 0 && t.has(startColumn) && r.value(startColumn) == "":
		return 0, neverStarted
	case strings.EqualFold(r.cells[endColumn], "unknown"): // Slurm gives the time so far
		return 0, notFinished
	}
	return ran, nil
}

func (t *table) startToEnd(r *row, submitted time.Time) (time.Duration, error) {
	start, startErr := t.instant(r, startColumn)
	end, endErr := t.instant(r, endColumn)
	switch err := cmp.Or(startErr, endErr); {
	case err != nil:
		return 0, err
	case t.has(startColumn) && start.IsZero():
		return 0, neverStarted
	case !t.has(endColumn), t.has(durationColumn) && !t.has(startColumn):
		return 0, noRunTime
	case end.IsZero():
		return 0, notFinished
	}
	return end.Sub(cmp.Or(start, submitted)), nil
}
