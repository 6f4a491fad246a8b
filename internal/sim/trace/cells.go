package trace

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pkg/errors"
)

var spaceAfterQuote = regexp.MustCompile(`" +([,;|\t]|$)`)

// split returns the cells of the first row in text, and the text after it. sacct quotes nothing, so a quote in a job's
// name must not join cells or rows: where the quotes do not give one whole row, they are read as text.
func (h *header) split(text string) (cells []string, rest string) {
	cells, length, err := h.readRecord(text, false)
	if err == nil && !h.joinsRows(text[:length]) && (h.separator != '|' || len(cells) >= len(h.cells)) {
		return cells, text[length:]
	}
	line, rest, _ := strings.Cut(text, "\n")
	cells, _, err = h.readRecord(spaceAfterQuote.ReplaceAllString(line, `"$1`), errors.Is(err, csv.ErrBareQuote))
	if err != nil || len(cells) < len(h.cells) {
		cells = strings.Split(line, string(h.separator))
	}
	return cells, rest
}

func (h *header) readRecord(text string, lazyQuotes bool) (cells []string, length int, err error) {
	h.buffer.Reset(strings.NewReader(text))
	reader := csv.NewReader(h.buffer)
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = h.separator, lazyQuotes, !unicode.IsSpace(h.separator)
	cells, err = reader.Read()
	return cells, int(reader.InputOffset()), errors.WithStack(err)
}

// joinsRows tells two stray quotes from a cell with line breaks: the first and the last line are each a whole row.
func (h *header) joinsRows(record string) bool {
	isRow := func(line string) bool {
		cells := strings.Split(line, string(h.separator))
		return len(cells) >= len(h.cells) && strings.ContainsFunc(cells[h.columns[h.timeColumn()].index], isDigit)
	}
	first, others, several := strings.Cut(strings.TrimSuffix(record, "\n"), "\n")
	return several && isRow(first) && isRow(others[strings.LastIndexByte(others, '\n')+1:])
}

// rejoinName repairs a row of sacct's whose job name holds a |, unless another column could have held it.
func (h *header) rejoinName(cells []string) []string {
	name, surplus := h.columns[nameColumn], len(cells)-len(h.cells)
	if surplus <= 0 || h.separator != '|' || name.title != "JobName" || slices.ContainsFunc(h.cells, sacctFreeText.MatchString) ||
		cells[len(cells)-1] == "" && h.cells[len(h.cells)-1] != "" {
		return cells
	}
	end := name.index + surplus + 1
	return slices.Replace(cells, name.index, end, strings.Join(cells[name.index:end], "|"))
}
