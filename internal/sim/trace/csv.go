package trace

import (
	"cmp"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pkg/errors"
	"golang.org/x/text/width"
)

// row holds the cells that matter, by role.
type row struct {
	cells [roles]string
	entry
	shapeErr error // it has too many cells or too few, so some may have shifted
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
	jobs       map[string]bool // the id of every row
}

// slurmStep captures the job of a step such as 12.0, 12_3.batch or 12+1.extern, and the step's name if it has one.
var slurmStep = regexp.MustCompile(`^(\d[\d_+]*)\.(?:[\d+]+|(batch|extern|interactive))$`)

func (c *collector) readCSV(text string) error {
	h, end, err := findHeader(text)
	if err != nil {
		return err
	}
	t := &table{collector: c, header: h, jobs: map[string]bool{}}
	if err := t.load(text[end:], 1+strings.Count(text[:end], "\n")); err != nil {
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
	for i := range t.body {
		r := &t.body[i]
		r.task, err = t.readTask(r)
		r.task.Resources, r.sizeErr = t.resources(r)
		if err := c.add(r.entry, err); err != nil {
			return err
		}
	}
	return nil
}

// load splits text, which starts on the given line, into rows.
func (t *table) load(text string, line int) error {
	lines := strings.Count(text, "\n")
	if lines > MaxRows {
		return errTooManyRows
	}
	t.body, t.Tasks = make([]row, 0, lines+1), make([]Task, 0, lines+1)
	for text != "" {
		first, rest, _ := strings.Cut(text, "\n")
		if strings.TrimSpace(first) != "" && !t.isComment(first) {
			var cells []string
			if cells, rest = t.split(text); slices.ContainsFunc(cells, hasText) && !t.repeatsHeader(cells) {
				t.addRow(t.rejoinName(cells), first, line)
			}
		}
		line += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return nil
}

func (t *table) addRow(cells []string, text string, line int) {
	r := row{entry: entry{at: place{"line", line}, content: hashCells(cells)}}
	if len(cells) <= t.columns[t.timeColumn()].index {
		r.shapeErr = errors.WithMessagef(tooFewFields, "%q", clip(text))
	}
	cells = append(cells, make([]string, max(0, len(t.cells)-len(cells)))...)
	if slices.ContainsFunc(cells[len(t.cells):], hasText) {
		r.shapeErr = errors.WithMessagef(tooManyCells, "%q", clip(text))
	}
	for role, column := range t.columns {
		if column.title != "" {
			r.cells[role] = cells[column.index]
		}
	}
	for _, index := range t.ids {
		r.ids = append(r.ids, cellValue(cells[index]))
	}
	r.joinDateAndTime()
	t.jobs[r.value(idColumn)] = true
	t.body = append(t.body, r)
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
func (t *table) isComment(line string) bool {
	return line[0] == '#' && (t.columns[t.timeColumn()].index == 0 || strings.Count(line, string(t.separator)) < len(t.cells)-1)
}

// repeatsHeader finds the seams of files that were joined.
func (t *table) repeatsHeader(cells []string) bool {
	first := t.columns[t.timeColumn()]
	return first.index < len(cells) && strings.Trim(cells[first.index], "\uFEFF\" ") == first.title
}

// hasText is false for an empty cell, and for the lines that are drawn across a table.
func hasText(cell string) bool {
	return strings.ContainsFunc(cell, func(r rune) bool { return isDigit(r) || unicode.IsLetter(r) })
}

func (r *row) value(of role) string { return cellValue(r.cells[of]) }

// cellValue cleans a cell that is not free text, and returns nothing for the marks and words that stand for no value.
func cellValue(cell string) string {
	cell = strings.TrimPrefix(unwrap(strings.TrimSpace(cell)), "'")
	if cell != "" && cell[0] >= utf8.RuneSelf {
		cell = width.Fold.String(cell)
	}
	switch strings.ToLower(cell) {
	case "-", "–", "—", "\uFFFD", "?", "na", "n/a", "#n/a", "nan", "nat", "nil", "none", "null", `\n`, "unknown",
		"0001-01-01t00:00:00z", "0000-00-00 00:00:00":
		return ""
	}
	return cell
}

// unwrap removes the ="…" with which some exports keep a spreadsheet from converting a cell.
func unwrap(cell string) string {
	if inside, found := strings.CutPrefix(cell, `="`); found {
		return strings.TrimSuffix(inside, `"`)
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
	t.decimal = cmp.Or(findDecimalMark(t.values(submittedColumn, startColumn, endColumn, durationColumn)),
		findDecimalMark(t.values(cpusColumn, memoryColumn)))
	for cell := range t.values(durationColumn) {
		t.hasSeconds = t.hasSeconds || strings.Count(cell, ":") == 2
	}
	if t.dayOrder, err = findDayOrder(t.values(submittedColumn, startColumn, endColumn)); err != nil {
		return err
	}
	return t.learnOrigin()
}

func (t *table) readTask(r *row) (Task, error) {
	if step := slurmStep.FindStringSubmatch(r.value(idColumn)); step != nil && (step[2] != "" || t.jobs[step[1]]) {
		return Task{}, partOfJob
	}
	if r.shapeErr != nil {
		return Task{}, r.shapeErr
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
	task.Duration, err = t.runTime(r, task.Submitted)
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
		return 0, inCell(err, t.columns[durationColumn].title, cell)
	case ran == 0 && t.has(startColumn) && r.value(startColumn) == "":
		return 0, neverStarted
	case strings.EqualFold(strings.TrimSpace(r.cells[endColumn]), "unknown"): // Slurm gives the time so far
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
