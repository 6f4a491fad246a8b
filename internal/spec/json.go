package spec

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pkg/errors"
)

// jsonReader reads valid JSON, for which the standard library is faster than the YAML parser, and exact about
// tabs and escapes.
type jsonReader struct {
	decoder *json.Decoder
	cursor  *cursor
	values  int
}

func parseJSON(text string) (*node, error) {
	r := jsonReader{decoder: json.NewDecoder(strings.NewReader(text)), cursor: newCursor(text)}
	r.decoder.UseNumber()
	return r.value(0)
}

func (r *jsonReader) value(depth int) (*node, error) {
	rest := strings.TrimLeft(r.cursor.text[r.decoder.InputOffset():], " \t\n,:")
	n := &node{at: r.cursor.moveTo(len(r.cursor.text) - len(rest))}
	if r.values++; r.values > maxValues {
		return nil, tooManyValues()
	}
	token, err := r.decoder.Token()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	switch token {
	case nil:
		n.kind = nullNode
	case json.Delim('['):
		n.kind = listNode
		return n, r.children(n, depth+1)
	case json.Delim('{'):
		n.kind = mappingNode
		return n, r.children(n, depth+1)
	default:
		n.text = fmt.Sprint(token)
		if _, isText := token.(string); !isText {
			n.literal = n.text
		}
	}
	return n, nil
}

func (r *jsonReader) children(parent *node, depth int) error {
	if depth > maxDepth {
		return tooDeep(parent.at)
	}
	for r.decoder.More() {
		first, err := r.value(depth)
		if err != nil {
			return err
		}
		if parent.kind == listNode {
			parent.items = append(parent.items, first)
			continue
		}
		value, err := r.value(depth)
		if err != nil {
			return err
		}
		parent.entries = append(parent.entries, entry{key: first.text, at: first.at, value: value})
	}
	_, err := r.decoder.Token()
	return errors.WithStack(err)
}
