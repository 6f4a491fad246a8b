package trace

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pkg/errors"
)

// Write writes tasks as CSV that Read returns unchanged, apart from their devices and a \r\n in their text.
// The columns cpus and memory are left out when no task has either.
func Write(w io.Writer, tasks []Task) error {
	sized := slices.ContainsFunc(tasks, func(t Task) bool { return t.Resources.CPUs != 0 || t.Resources.Memory != 0 })
	out := bufio.NewWriter(w)
	writeRow := func(cells ...string) {
		if !sized {
			cells = cells[:4]
		}
		_, _ = out.WriteString(strings.Join(cells, ",") + "\n") // Flush reports the error
	}
	writeRow("submitted", "duration", "name", "user", "cpus", "memory")
	for _, task := range tasks {
		writeRow(task.Submitted.UTC().Format(time.RFC3339Nano), seconds(task.Duration),
			textCell(task.Name), textCell(task.User), unlessZero(task.Resources.CPUs), unlessZero(task.Resources.Memory))
	}
	return errors.Wrap(out.Flush(), "writing the trace")
}

// seconds is exact, which a float64 would not be for a long run.
func seconds(d time.Duration) string {
	text := fmt.Sprintf("%d.%09d", d/time.Second, (d % time.Second).Abs())
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

func unlessZero[T interface {
	~int64
	String() string
}](amount T) string {
	if amount == 0 {
		return ""
	}
	return amount.String()
}

// textCell also quotes the separators of other countries' spreadsheets.
func textCell(text string) string {
	if needsGuard(text) {
		text = "'" + text
	}
	if strings.ContainsAny(text, "\",;|\t\r\n") || text != strings.TrimSpace(text) {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// needsGuard finds text that a spreadsheet would take as a formula or a number, or that would lose its spaces. It looks
// past apostrophes, so that text which only seems guarded gets a guard of its own.
func needsGuard(text string) bool {
	text = strings.TrimLeft(text, "'")
	if text == "" {
		return false
	}
	return strings.ContainsRune("=+-@＝＋－＠", []rune(text)[0]) || text != strings.TrimSpace(text) ||
		!strings.ContainsFunc(text, unicode.IsLetter) || isNumeric(text)
}

// unguard undoes textCell's apostrophe.
func unguard(cell string) string {
	if strings.HasPrefix(cell, "'") && needsGuard(cell) {
		return cell[1:]
	}
	return unwrap(strings.TrimSpace(cell))
}
