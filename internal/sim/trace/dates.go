package trace

import (
	"iter"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/pkg/errors"
)

// dayOrder is how a file writes dates that end in the year.
type dayOrder int

const (
	unsettled dayOrder = iota
	dayFirst
	monthFirst
)

var (
	clockTime = regexp.MustCompile(`t?(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)?[\s\pZ]*(?:([ap])\.?m\b\.?)?[\s\pZ]*` +
		`(?:(?:utc|gmt)?([-+])(\d\d?):?(\d\d)?)?[\s\pZ]*\(?([a-z]{1,4}\b)?`)
	timeOfDay   = regexp.MustCompile(`(?i)^\d\d?:[\d:.,]+\s*(?:[ap]m|z)?$`)
	compactTime = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)`)
	// yearLast matches the dates whose order a file has to settle.
	yearLast = regexp.MustCompile(`^(?:\pL+,? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d\d`)

	zoneHours = map[string]int{
		"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9,
		"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
	}
)

// maxDateBytes spares the patterns a cell that can be no date.
const maxDateBytes = 100

func isTimeOfDay(cell string) bool { return timeOfDay.MatchString(cell) }

// findDayOrder looks for a number that cannot be a month.
func findDayOrder(cells iter.Seq[string]) (dayOrder, error) {
	order, witness := unsettled, ""
	for cell := range cells {
		match := yearLast.FindStringSubmatch(cell)
		if match == nil {
			continue
		}
		first, second := digits(match[1]), digits(match[2])
		if first > 12 == (second > 12) || max(first, second) > 31 {
			continue
		}
		shown := monthFirst
		if first > 12 {
			shown = dayFirst
		}
		if order != unsettled && order != shown {
			return order, errors.Errorf("the dates %q and %q have day and month in different orders: write all dates as YYYY-MM-DD",
				clip(witness), clip(cell))
		}
		order, witness = shown, cell
	}
	return order, nil
}

// calendar reads dates as one file spells them.
type calendar struct {
	order dayOrder
	inUTC bool // the file says so
	note  func(string)
}

// read takes a date, with any time of day and zone.
func (c calendar) read(cell string) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339, cell); err == nil {
		return at, nil
	}
	if len(cell) > maxDateBytes {
		return time.Time{}, unreadableTime
	}
	text := strings.ToLower(cell)
	if !strings.Contains(text, ":") {
		text = compactTime.ReplaceAllString(text, "$1-$2-$3 $4:$5:$6")
	}
	sinceMidnight, zoned := time.Duration(0), false
	if match := clockTime.FindStringSubmatch(text); match != nil {
		var ok bool
		if sinceMidnight, ok = readClock(match); !ok {
			return time.Time{}, unreadableTime
		}
		text, zoned = strings.Replace(text, match[0], " ", 1), match[6] != "" || match[9] != ""
	}
	date, err := c.date(text, cell)
	if err == nil && !strings.Contains(cell, ":") && sinceMidnight == 0 {
		c.note("dates without a time of day are read as midnight")
	}
	if err == nil && !zoned && !c.inUTC {
		c.note("times without a zone are read as UTC")
	}
	return date.Add(sinceMidnight), err
}

// readClock turns a match of clockTime into the time since midnight UTC of the same date.
func readClock(match []string) (time.Duration, bool) {
	hour, minute, second := digits(match[1]), digits(match[2]), digits(match[3])
	half, sign, zone := match[5], match[6], match[9]
	if hour > 23 || minute > 59 || second > 60 || half != "" && hour > 12 {
		return 0, false
	}
	if half != "" {
		hour = float64(int(hour)%12 + 12*oneIf(half == "p"))
	}
	offset := digits(match[7])*60 + digits(match[8])
	if sign == "-" {
		offset = -offset
	}
	if sign == "" && zone != "" {
		hours, known := zoneHours[zone]
		if !known {
			return 0, false
		}
		offset = float64(hours * 60)
	}
	second += digits(strings.Replace(match[4], ",", ".", 1))
	return scale(hour*60+minute-offset, time.Minute) + scale(second, time.Second), true
}

// date reads text, which is the cell without its time of day.
func (c calendar) date(text, cell string) (time.Time, error) {
	numbers, month, ok := dateParts(text)
	var year, dayOfMonth int
	switch {
	case !ok || len(numbers)+oneIf(month != 0) != 3:
		return time.Time{}, unreadableTime
	case month != 0 && numbers[0] > 31:
		year, dayOfMonth = numbers[0], numbers[1]
	case month != 0:
		dayOfMonth, year = numbers[0], numbers[1]
	case numbers[0] > 31:
		year, month, dayOfMonth = numbers[0], numbers[1], numbers[2]
	case c.order == monthFirst:
		month, dayOfMonth, year = numbers[0], numbers[1], numbers[2]
	case c.order == dayFirst, numbers[0] == numbers[1], max(numbers[0], numbers[1]) > 12,
		strings.Count(text, ".") >= 2: // nobody puts the month first with dots
		dayOfMonth, month, year = numbers[0], numbers[1], numbers[2]
	default:
		return time.Time{}, errors.Errorf("the date %q is ambiguous, and no other row tells whether the day or the month comes first: "+
			"write dates as YYYY-MM-DD", clip(cell))
	}
	if year < 100 {
		year += 1900 + 100*oneIf(year < 70)
	}
	date := time.Date(year, time.Month(month), dayOfMonth, 0, 0, 0, 0, time.UTC)
	if int(date.Month()) != month || date.Day() != dayOfMonth || year > lastYear {
		return time.Time{}, unreadableTime
	}
	return date, nil
}

// dateParts returns a date's numbers, and its month if that is spelt in English.
func dateParts(text string) (numbers []int, month int, ok bool) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isDigit(r) && !unicode.IsLetter(r) }) {
		if isDigit(rune(word[0])) {
			number, err := strconv.Atoi(strings.TrimRight(word, "stndrh")) // 1st, 2nd, 3rd, 4th
			if err != nil {
				return nil, 0, false
			}
			numbers = append(numbers, number)
		} else if named := monthNamed(word); named != 0 {
			month = named
		} else if word != "at" && word != "of" && !isWeekday(word) {
			return nil, 0, false
		}
	}
	return numbers, month, true
}

func monthNamed(word string) int {
	for month := time.January; month <= time.December; month++ {
		if abbreviates(word, month.String()) {
			return int(month)
		}
	}
	return 0
}

func isWeekday(word string) bool {
	for weekday := time.Sunday; weekday <= time.Saturday; weekday++ {
		if abbreviates(word, weekday.String()) {
			return true
		}
	}
	return false
}

func abbreviates(word, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
}
