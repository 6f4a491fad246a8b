package spec

import "fmt"

const (
	maxDepth  = 32
	maxValues = 1_000_000
)

// position counts lines and characters from 1. The zero value is no position.
type position struct{ line, column int }

type nodeKind int

const (
	scalarNode nodeKind = iota
	nullNode
	listNode
	mappingNode
)

func (k nodeKind) String() string {
	return [...]string{"a single value", "null", "a list", "a mapping"}[k]
}

// node is a value as it was written, in YAML or JSON. Scalars stay text until the field says what they mean.
type node struct {
	kind    nodeKind
	at      position
	text    string
	literal string // for a number, true or false: its JSON, to use where no field gives a type
	spelt   bool   // for a null: text holds YAML's spelling, to use where text is wanted
	items   []*node
	entries []entry
}

type entry struct {
	key    string
	at     position
	value  *node
	merged bool // it came from a merge key, and gives way to the entries before it
}

// syntaxError is a fault that stops a file from being read any further.
type syntaxError struct {
	at      position
	message string
}

func (e *syntaxError) Error() string { return e.message }

func syntaxErrorf(at position, format string, args ...any) error {
	return &syntaxError{at: at, message: fmt.Sprintf(format, args...)}
}

func tooDeep(at position) error {
	return syntaxErrorf(at, "values are nested more than %d deep: look for a bracket that is not closed", maxDepth)
}
