package trace

import (
	"cmp"
	"iter"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

const (
	maxCPUs   = 1 << 20
	maxMemory = 1024 * model.TiB
	// spacers group digits, and are never a decimal mark. The last matches a byte that is not UTF-8, as is the
	// no-break space in a file from Windows.
	spacers = " '_\u00a0\u202f\u2009’\uFFFD"
	// slurmPerCPU is the bit with which Slurm marked a 32-bit count of MiB as being for each CPU. Records from that time
	// may be printed with the bit still set.
	slurmPerCPU = 1 << 31
)

// grouped matches digits in thousands, or in lakhs.
var grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(\D\d{2,3})*\D\d{3}$`)

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// isNumeric tells numbers from dates and words, however the numbers are punctuated.
func isNumeric(cell string) bool {
	var last rune
	for _, r := range cell {
		switch {
		case isDigit(r), r == '.', r == ',', strings.ContainsRune(spacers, r):
		case (r == 'e' || r == 'E') && isDigit(last):
		case (r == '-' || r == '+' || r == '−') && (last == 0 || last == 'e' || last == 'E'):
		default:
			return false
		}
		last = r
	}
	return strings.ContainsFunc(cell, isDigit) && !isDottedDate(cell)
}

// isDottedDate tells 1.2.2024 from 1.234.567.
func isDottedDate(cell string) bool {
	return strings.Count(cell, ".") == 2 && strings.LastIndexByte(cell, '.')-strings.IndexByte(cell, '.') <= len(".12")
}

// decimalMark returns the mark that a number's own shape implies, or 0 for 1234 and 1,234.
func decimalMark(number string) byte {
	last := strings.LastIndexAny(number, ".,")
	switch {
	case last < 0:
		return 0
	case strings.IndexByte(number, number[last]) < last:
		return '.' + ',' - number[last] // a mark that repeats groups thousands
	case strings.ContainsAny(number[:last], ".,"+spacers), !grouped.MatchString(number):
		return number[last]
	}
	return 0
}

// findDecimalMark returns the mark on which all telling numbers agree, or 0.
func findDecimalMark(cells iter.Seq[string]) byte {
	var found byte
	for cell := range cells {
		number, _ := cutUnit(cell)
		if !isNumeric(number) {
			continue
		}
		mark := decimalMark(number)
		if mark != 0 && found != 0 && mark != found {
			return 0
		}
		found = cmp.Or(found, mark)
	}
	return found
}

// cutUnit splits "1.5 GiB" into its number and its unit, in lower case.
func cutUnit(cell string) (number, unit string) {
	number = strings.TrimRightFunc(cell, unicode.IsLetter)
	return strings.TrimSpace(number), strings.ToLower(cell[len(number):])
}

// plainNumber respells a number as strconv reads it, or fails with unreadable.
func (t *table) plainNumber(cell string, unreadable cause) (string, error) {
	if !isNumeric(cell) {
		return "", unreadable
	}
	cell = strings.Replace(cell, "−", "-", 1)
	mark := cmp.Or(decimalMark(cell), t.decimal)
	if mark == 0 && strings.ContainsAny(cell, ".,") {
		// Semicolons are the sign of a country where a dot may group thousands.
		if strings.Contains(cell, ",") || t.separator == ';' {
			return "", errors.Errorf("%q is ambiguous, and no other row tells whether its mark sets off thousands or decimals: "+
				"save numbers without thousands separators, or with another count of decimals", cell)
		}
		mark = '.'
	}
	whole, fraction, hasFraction := strings.Cut(cell, string(cmp.Or(mark, '.')))
	if strings.ContainsAny(whole, ".,"+spacers) {
		if !grouped.MatchString(whole) {
			return "", unreadable
		}
		whole = strings.Map(digitOrMinus, whole)
	}
	if hasFraction {
		return whole + "." + fraction, nil
	}
	return whole, nil
}

func digitOrMinus(r rune) rune {
	if isDigit(r) || r == '-' {
		return r
	}
	return -1
}

func (t *table) number(cell string, unreadable cause) (float64, error) {
	plain, err := t.plainNumber(cell, unreadable)
	if err != nil {
		return 0, err
	}
	value, err := strconv.ParseFloat(plain, 64)
	if err != nil {
		return 0, unreadable
	}
	return value, nil
}

// resources leaves at zero what it cannot read.
func (t *table) resources(r *row) (model.Resources, error) {
	cpus, cpusErr := t.cpus(r.value(cpusColumn))
	memory, memoryErr := t.memory(r.value(memoryColumn), cpus)
	return model.Resources{CPUs: cpus, Memory: memory}, cmp.Or(
		inCell(cpusErr, t.columns[cpusColumn].title, r.value(cpusColumn)),
		inCell(memoryErr, t.columns[memoryColumn].title, r.value(memoryColumn)))
}

// cpus also reads thousandths as Kubernetes writes them: 500m.
func (t *table) cpus(cell string) (model.CPU, error) {
	if cell == "" || cell == "-1" {
		return 0, nil
	}
	number, milli := strings.CutSuffix(cell, "m")
	cpus, err := t.number(number, unreadableCPUs)
	if milli {
		cpus /= 1000
	}
	if err != nil || cpus < 0 || cpus > maxCPUs {
		return 0, cmp.Or[error](err, unreadableCPUs)
	}
	return model.CPU(math.Round(cpus * float64(model.Core))), nil
}

// memory also reads Slurm's 4Gn (for the node) and 4Gc (for each CPU) and 0? (none on record).
func (t *table) memory(cell string, cpus model.CPU) (model.Bytes, error) {
	if cell == "" || cell == "-1" || cell == "0?" {
		return 0, nil
	}
	number, unit := cutUnit(cell)
	amount, err := t.number(number, unreadableMemory)
	if err != nil || amount == 0 {
		return 0, err
	}
	unit, perCPU := strings.CutSuffix(strings.TrimSuffix(unit, "n"), "c")
	if unit == "m" && amount >= slurmPerCPU {
		amount, perCPU = amount-slurmPerCPU, true
	}
	if perCPU {
		amount *= max(1, float64(cpus)/float64(model.Core))
	}
	if unit = cmp.Or(unit, t.columns[memoryColumn].unit); unit == "" {
		return 0, errors.Errorf("the memory %q has no unit: write one, as in 512MiB, or call the column memory_mib, "+
			"memory_gib or memory_bytes", clip(cell))
	}
	amount *= float64(memoryUnit(unit))
	if memoryUnit(unit) == 0 || amount < 0 || amount > float64(maxMemory) {
		return 0, unreadableMemory
	}
	return model.Bytes(math.Round(amount)), nil
}

// memoryUnit returns 0 for a word that is no unit of memory. A lone letter is binary, as in Slurm.
func memoryUnit(word string) model.Bytes {
	switch word {
	case "b", "byte", "bytes":
		return 1
	case "k", "ki", "kib":
		return model.KiB
	case "m", "mi", "mib":
		return model.MiB
	case "g", "gi", "gib":
		return model.GiB
	case "t", "ti", "tib":
		return model.TiB
	case "kb":
		return 1e3
	case "mb":
		return 1e6
	case "gb":
		return 1e9
	case "tb":
		return 1e12
	}
	return 0
}
