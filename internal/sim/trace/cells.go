package trace

import (
	"strings"

	"github.com/pkg/errors"
)

// splitter cuts text into records. Unlike encoding/csv it allows spaces around quotes and a quote within a bare
// cell, and yet refuses a quote that is never closed, which would swallow the rows after it.
type splitter struct {
	rest      string
	separator byte
	line      int // on which rest begins
	cells     []string
}

// next returns cells that are valid until the next call. Bare ones are trimmed.
func (s *splitter) next() ([]string, error) {
	s.cells = s.cells[:0]
	for {
		cell, err := s.cell()
		if err != nil {
			return nil, err
		}
		s.cells = append(s.cells, cell)
		if s.rest == "" {
			return s.cells, nil
		}
		end := s.rest[0]
		s.rest = s.rest[1:]
		if end == '\n' {
			s.line++
			return s.cells, nil
		}
	}
}

func (s *splitter) cell() (string, error) {
	s.rest = strings.TrimLeft(s.rest, " ")
	if strings.HasPrefix(s.rest, `="`) { // how some exports keep a spreadsheet from converting a cell
		s.rest = s.rest[1:]
	}
	if !strings.HasPrefix(s.rest, `"`) {
		return s.bare(), nil
	}
	quoted := s.quoted()
	after := s.bare()
	lines := strings.Count(quoted, "\n")
	if quoted == "" || after != "" && lines > 0 {
		return "", errors.Errorf(`line %d: a quote is never closed: close it, and write a quote within a cell as ""`, s.line)
	}
	s.line += lines
	if after != "" {
		return quoted + " " + after, nil
	}
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `""`, `"`), nil
}

func (s *splitter) bare() string {
	end := 0
	for end < len(s.rest) && s.rest[end] != s.separator && s.rest[end] != '\n' {
		end++
	}
	cell := s.rest[:end]
	s.rest = s.rest[end:]
	return strings.TrimSpace(cell)
}

// quoted takes a cell with its quotes, or nothing if there is no closing one.
func (s *splitter) quoted() string {
	for end := 1; end < len(s.rest); end++ {
		if s.rest[end] != '"' {
			continue
		}
		if end++; end == len(s.rest) || s.rest[end] != '"' {
			cell := s.rest[:end]
			s.rest = s.rest[end:]
			return cell
		}
	}
	return ""
}

// skipLine drops the line that comes next.
func (s *splitter) skipLine() {
	_, s.rest, _ = strings.Cut(s.rest, "\n")
	s.line++
}
