package spec

import (
	"strings"

	"github.com/goccy/go-yaml/token"
)

// The YAML parser's cost grows with the square of a file's depth and of a mapping's width, and it copies every
// key into the path of each value under it. These limits are checked before it runs.
const (
	maxValues   = 1_000_000
	maxKeys     = 2000
	maxKeyBytes = 256
)

func tooManyValues() error {
	return syntaxErrorf(position{}, "the file has more than %d keys, values and separators: split it", maxValues)
}

// guardText bounds the number of tokens before any is made.
func guardText(text string) error {
	marks := strings.Count(text, "- ") + strings.Count(text, "-\n") + strings.Count(text, "? ")
	for _, mark := range "[]{},:&*!#" {
		marks += strings.Count(text, string(mark))
	}
	if marks > maxValues {
		return tooManyValues()
	}
	return nil
}

// block is an open list or mapping that is written by indentation.
type block struct{ column, keys int }

func guardTokens(tokens token.Tokens) error {
	var blocks []block
	brackets := 0
	for _, tk := range tokens {
		switch tk.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			blocks = enter(blocks, tk.Position.Column)
		case token.MappingValueType:
			if tk.Prev == nil {
				continue
			}
			if len(tk.Prev.Value) > maxKeyBytes {
				return syntaxErrorf(positionOf(tk.Prev), "a key is longer than %d bytes: quote text that holds a colon", maxKeyBytes)
			}
			if brackets > 0 {
				continue
			}
			blocks = enter(blocks, tk.Prev.Position.Column)
			if blocks[len(blocks)-1].keys++; blocks[len(blocks)-1].keys > maxKeys {
				return syntaxErrorf(positionOf(tk.Prev), "a mapping has more than %d keys: start each item of a list with a dash", maxKeys)
			}
		}
		if brackets+len(blocks) > maxDepth {
			return tooDeep(positionOf(tk))
		}
	}
	return nil
}

// enter closes the blocks to the right of column, and opens one there unless one is open.
func enter(blocks []block, column int) []block {
	for len(blocks) > 0 && blocks[len(blocks)-1].column > column {
		blocks = blocks[:len(blocks)-1]
	}
	if len(blocks) == 0 || blocks[len(blocks)-1].column < column {
		return append(blocks, block{column: column})
	}
	return blocks
}

func positionOf(tk *token.Token) position {
	if tk == nil || tk.Position == nil {
		return position{}
	}
	return position{tk.Position.Line, tk.Position.Column}
}
