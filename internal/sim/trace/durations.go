package trace

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
)

const (
	day = 24 * time.Hour
	// longest is in nanoseconds: beyond lastYear, and short of overflow.
	longest = 9e18
)

var (
	// stopwatch matches 02:03, 1-02:03:04.5 and "1 day, 2:03:04".
	stopwatch = regexp.MustCompile(`^(?:(\d+)(?:-|\s*d(?:ays?)?,?\s*))?(\d+):([0-5]?\d)(?::([0-5]?\d))?([.,]\d+)?$`)
	// term matches the first of the terms in 1h30m or "2 min, 5 sec".
	term = regexp.MustCompile(`^([\d.,]+)\s*(\pL+)[\s,]*`)
)

func (t *table) duration(cell string) (time.Duration, error) {
	if isNumeric(cell) {
		plain, err := t.plainNumber(cell, unreadableRun)
		if err != nil {
			return 0, err
		}
		count, err := strconv.ParseFloat(plain, 64)
		if err != nil {
			return 0, unreadableRun
		}
		return scaleExactly(plain, count, cmp.Or(timeUnit(t.columns[durationColumn].unit), time.Second)), nil
	}
	cell, negative := strings.CutPrefix(strings.ToLower(cell), "-")
	read := t.sumOfTerms
	if strings.Contains(cell, ":") {
		read = t.stopwatchTime
	}
	ran, err := read(cell)
	if negative {
		ran = -ran
	}
	return ran, err
}

// scale stops short of overflow, at a value that is refused as a time and as a run time.
func scale(count float64, unit time.Duration) time.Duration {
	return time.Duration(math.Round(max(-longest, min(longest, count*float64(unit)))))
}

// scaleExactly scales a count's whole part and fraction apart, since a float64 holds too few nanoseconds. The count is
// given both as text and as its value.
func scaleExactly(plain string, count float64, unit time.Duration) time.Duration {
	whole, fraction, _ := strings.Cut(plain, ".")
	units, err := strconv.ParseInt(whole, 10, 64)
	if err != nil || count < 0 || count*float64(unit) > longest || strings.ContainsAny(fraction, "eE") {
		return scale(count, unit)
	}
	return time.Duration(units)*unit + scale(digits("0."+fraction), unit)
}

func (t *table) stopwatchTime(cell string) (time.Duration, error) {
	match := stopwatch.FindStringSubmatch(cell)
	if match == nil {
		return 0, unreadableRun
	}
	days, hours, minutes, seconds, fraction := match[1], match[2], match[3], match[4], match[5]
	if seconds == "" {
		switch unit := t.columns[durationColumn].unit; {
		case days != "", unit == "hhmm", timeUnit(unit) == time.Hour:
		case fraction != "", t.hasSeconds, unit == "mmss", timeUnit(unit) != 0:
			hours, minutes, seconds = "", hours, minutes
		default:
			return 0, errors.Errorf("the run time %q is ambiguous: call the column duration_mmss if it is minutes and seconds, "+
				"or duration_hhmm if it is hours and minutes", clip(cell))
		}
	}
	total := ((digits(days)*24+digits(hours))*60+digits(minutes))*60 + digits(seconds)
	return scale(total+digits(strings.Replace(fraction, ",", ".", 1)), time.Second), nil
}

// digits reads what a pattern has matched as a number, and takes an absent one as 0.
func digits(text string) float64 {
	if text == "" {
		return 0
	}
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

func (t *table) sumOfTerms(cell string) (time.Duration, error) {
	if iso, found := strings.CutPrefix(cell, "p"); found { // ISO 8601: P1DT2H30M
		date, clock, _ := strings.Cut(iso, "t")
		if strings.Contains(date, "m") { // months
			return 0, unreadableRun
		}
		cell = date + clock
	}
	var total float64
	for more := true; more; more = cell != "" {
		match := term.FindStringSubmatch(cell)
		if match == nil || timeUnit(match[2]) == 0 {
			return 0, unreadableRun
		}
		count, err := t.number(match[1], unreadableRun)
		if err != nil {
			return 0, err
		}
		total += count * float64(timeUnit(match[2]))
		cell = cell[len(match[0]):]
	}
	return scale(total, time.Nanosecond), nil
}
