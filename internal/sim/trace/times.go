package trace

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
)

const (
	// Times lie between 1970 and this year, so that the difference of any two fits in a time.Duration.
	lastYear = 2200
	// firstEpochTime, in 1973, is the least number of seconds that is taken as a date.
	firstEpochTime = 1e8
	// Spreadsheets count days, and these are 1970 and 2100.
	firstSerialDay, lastSerialDay = 25569, 73051
)

// instant returns the zero time for a cell that holds none.
func (t *table) instant(r *row, of role) (at time.Time, err error) {
	cell, unit := r.value(of), t.columns[of].unit
	switch {
	case cell == "":
		return at, nil
	case isNumeric(cell) && !isCompactDate(cell):
		at, err = t.countedTime(cell, timeUnit(unit))
	default:
		at, err = calendar{order: t.dayOrder, inUTC: unit == "utc" || unit == "gmt", note: t.note}.read(cell)
	}
	at, err = checkTime(at, err)
	return at, inCell(err, t.columns[of].title, cell)
}

// checkTime passes on the result of reading a time, unless the time is out of range.
func checkTime(at time.Time, err error) (time.Time, error) {
	if err != nil || at.IsZero() {
		return time.Time{}, err
	}
	if at = at.UTC(); at.Unix() < 0 || at.Year() > lastYear {
		return time.Time{}, unreadableTime
	}
	return at, nil
}

// isCompactDate matches 20240102150405, which as an epoch time would be centuries away.
func isCompactDate(cell string) bool {
	return len(cell) == len("20060102150405") && strings.HasPrefix(cell, "20") && !strings.ContainsAny(cell, ".,"+spacers)
}

// countedTime reads a count of units since 1970, or since the start of the trace.
func (t *table) countedTime(cell string, unit time.Duration) (time.Time, error) {
	plain, err := t.plainNumber(cell, unreadableTime)
	if err != nil {
		return time.Time{}, err
	}
	count, err := strconv.ParseFloat(plain, 64)
	switch {
	case err != nil:
		return time.Time{}, unreadableTime
	case count < 0:
		return time.Time{}, negativeTime
	case unit == day && count >= firstSerialDay:
		return time.Unix(0, 0).Add(scale(count-firstSerialDay, day)).Round(time.Millisecond), nil
	case count == 0 && t.dated:
		return time.Time{}, nil
	}
	unit = cmp.Or(unit, epochUnit(count))
	if t.dated && count*unit.Seconds() < firstEpochTime {
		return time.Time{}, unreadableTime
	}
	return time.Unix(0, 0).Add(scaleExactly(plain, count, unit)), nil
}

// epochUnit picks the only unit in which a count is a date of our age.
func epochUnit(count float64) time.Duration {
	unit := time.Second
	for ; unit > time.Nanosecond && count >= 1000*firstEpochTime; count /= 1000 {
		unit /= 1000
	}
	return unit
}

// learnOrigin finds out whether submit times are dates or offsets, and refuses numbers that could be either.
func (t *table) learnOrigin() error {
	column := t.columns[t.timeColumn()]
	unit := timeUnit(column.unit)
	var dates, offsets, serials, fractions int
	for cell := range t.values(t.timeColumn()) {
		count, err := t.number(cell, unreadableTime)
		switch {
		case err != nil:
			dates += oneIf(len(cell) >= len("1/2/24") && strings.ContainsFunc(cell, isDigit))
		case count*cmp.Or(unit, time.Second).Seconds() >= firstEpochTime:
			dates++
		default:
			offsets++
			serials += oneIf(firstSerialDay <= count && count < lastSerialDay)
			fractions += oneIf(count != math.Trunc(count))
		}
	}
	if t.dated = dates > offsets; t.dated || offsets == 0 {
		return nil
	}
	if unit == 0 && serials == offsets && fractions > 0 {
		return errors.Errorf("the numbers in column %q are ambiguous: call it %[2]s_days if they are a spreadsheet's dates, "+
			"or %[2]s_seconds if they are seconds", column.title, titles[t.timeColumn()][0])
	}
	if unit == 0 {
		t.note("times are read as seconds from the start of the trace, which is put at 1970-01-01 00:00 UTC")
	}
	return nil
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
