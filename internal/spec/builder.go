package spec

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A file's weight is the length of its text with every alias written out, plus nodeWeight for each value.
const (
	nodeWeight = 32
	maxWeight  = MaxFileBytes + nodeWeight*maxValues
)

var coreTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!merge"}

// treeBuilder turns the YAML parser's nodes into ours, with aliases and merge keys resolved.
type treeBuilder struct {
	anchors  map[*yaml.Node]anchor
	bareTags map[position]bool
	weight   int
	isJSON   bool
}

type anchor struct {
	node   *node
	weight int
}

// newTreeBuilder notes where a lone ! stands. The parser drops that tag without trace, which would turn the
// script `! grep x` into `grep x`.
func newTreeBuilder(text string, isJSON bool) *treeBuilder {
	b := &treeBuilder{anchors: map[*yaml.Node]anchor{}, bareTags: map[position]bool{}, isJSON: isJSON}
	cursor := newCursor(text)
	for offset := range len(text) {
		if text[offset] == '!' && (offset+1 == len(text) || strings.ContainsRune(" \t\n", rune(text[offset+1]))) {
			b.bareTags[cursor.moveTo(offset)] = true
		}
	}
	return b
}

func (b *treeBuilder) build(source *yaml.Node, depth int) (n *node, err error) {
	at, before := positionOf(source), b.weight
	if depth > maxDepth {
		return nil, tooDeep(at)
	}
	if b.bareTags[at] || source.Style&yaml.TaggedStyle != 0 && !slices.Contains(coreTags, source.Tag) {
		return nil, syntaxErrorf(at, "YAML tags are not supported: quote text that starts with !")
	}
	b.weight += nodeWeight + len(source.Value)
	switch source.Kind {
	case yaml.MappingNode:
		n, err = b.mapping(source, depth+1)
	case yaml.SequenceNode:
		n, err = b.list(source, depth+1)
	case yaml.AliasNode:
		n, err = b.alias(source)
	default:
		n, err = b.scalar(source)
	}
	if source.Anchor != "" {
		b.anchors[source] = anchor{node: n, weight: b.weight - before}
	}
	return n, err
}

func (b *treeBuilder) scalar(source *yaml.Node) (*node, error) {
	n := &node{at: positionOf(source), text: source.Value}
	switch tag := source.Tag; {
	case tag == "!!null":
		n.kind, n.spelt = nullNode, !b.isJSON
	case b.isJSON && source.Style == 0:
		n.literal = n.text
	case tag == "!!int", tag == "!!float", tag == "!!bool":
		// What JSON has no such spelling for, such as 010, stays text.
		if lower := strings.ToLower(n.text); json.Valid([]byte(lower)) {
			n.literal = lower
		}
	}
	if source.Style != 0 {
		return n, nil
	}
	if first, _ := utf8.DecodeRuneInString(n.text); strings.ContainsRune(curlyQuotes, first) {
		return nil, syntaxErrorf(n.at, "%s", curlyQuoteAdvice)
	}
	if strings.HasPrefix(n.text, noBreakSpace) || strings.Contains(n.text, ":"+noBreakSpace) {
		return nil, syntaxErrorf(n.at, "%s", noBreakSpaceAdvice)
	}
	return n, nil
}

func (b *treeBuilder) alias(source *yaml.Node) (*node, error) {
	target, complete := b.anchors[source.Alias]
	if !complete {
		return nil, syntaxErrorf(positionOf(source), "alias %s is inside its own anchor: move it out", Quote(source.Value))
	}
	if b.weight += target.weight; b.weight > maxWeight {
		return nil, syntaxErrorf(positionOf(source), "the file is too large with its aliases written out: repeat less, or split it")
	}
	return target.node, nil
}

func (b *treeBuilder) list(source *yaml.Node, depth int) (*node, error) {
	n := &node{kind: listNode, at: positionOf(source)}
	for _, value := range source.Content {
		item, err := b.build(value, depth)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	return n, nil
}

func (b *treeBuilder) mapping(source *yaml.Node, depth int) (*node, error) {
	n := &node{kind: mappingNode, at: positionOf(source)}
	var merge *entry
	for i := 0; i+1 < len(source.Content); i += 2 {
		key, value := source.Content[i], source.Content[i+1]
		if source.Style&yaml.FlowStyle != 0 && isBlank(value) {
			return nil, strayKey(key)
		}
		e, err := b.entry(key, value, depth)
		switch {
		case err != nil:
			return nil, err
		case key.Tag != "!!merge":
			n.entries = append(n.entries, e)
		case merge != nil:
			return nil, syntaxErrorf(e.at, "<< is given twice: merge several mappings with <<: [*first, *second]")
		default:
			merge = new(e)
		}
	}
	if merge == nil {
		return n, nil
	}
	return n, mergeInto(n, *merge)
}

// strayKey explains a key without a value in braces, which is mostly the second half of a value with a comma.
func strayKey(key *yaml.Node) error {
	if first, _ := utf8.DecodeRuneInString(key.Value); unicode.IsDigit(first) {
		return syntaxErrorf(positionOf(key), "a comma inside { } ends the value: write a decimal point in place of a decimal comma")
	}
	return syntaxErrorf(positionOf(key),
		`a key has no value: put a colon and a space after it, quote text that holds a comma, and write "" for empty text`)
}

func (b *treeBuilder) entry(keySource, valueSource *yaml.Node, depth int) (entry, error) {
	key, err := b.build(keySource, depth)
	if err != nil {
		return entry{}, err
	}
	if key.kind == listNode || key.kind == mappingNode {
		return entry{}, syntaxErrorf(key.at, "a key must be text, not %s: quote text that starts with a bracket", key.kind)
	}
	value, err := b.build(valueSource, depth)
	return entry{key: key.text, at: key.at, value: value}, err
}

func mergeInto(n *node, merge entry) error {
	sources := []*node{merge.value}
	if merge.value.kind == listNode {
		sources = merge.value.items
	}
	for _, source := range sources {
		if source.kind != mappingNode {
			return syntaxErrorf(merge.at, "<< merges a mapping or a list of mappings, not %s", source.kind)
		}
		// A key that is repeated within its own mapping stays an error.
		own := map[string]bool{}
		for _, e := range source.entries {
			if !e.merged && own[e.key] {
				return syntaxErrorf(e.at, "key %s is given twice: remove one", Quote(e.key))
			}
			own[e.key], e.merged = true, true
			n.entries = append(n.entries, e)
		}
	}
	return nil
}
