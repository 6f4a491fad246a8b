package spec

import (
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// treeBuilder turns YAML's syntax tree into nodes, with aliases and merge keys resolved.
type treeBuilder struct {
	anchors map[string]anchor
	weight  int
}

type anchor struct {
	node   *node
	weight int
}

func (b *treeBuilder) build(source ast.Node) (*node, error) {
	if source == nil {
		return &node{kind: nullNode, spelt: true}, nil
	}
	b.weight += nodeWeight
	switch source := source.(type) {
	case *ast.MappingNode:
		return b.mapping(source)
	case *ast.SequenceNode:
		return b.list(source)
	case *ast.AnchorNode:
		return b.anchor(source)
	case *ast.AliasNode:
		return b.alias(source)
	case *ast.TagNode:
		return b.tagged(source)
	case *ast.MappingKeyNode:
		return b.build(source.Value)
	case *ast.LiteralNode:
		b.weight += len(source.Value.Value)
		return &node{at: positionOf(source.Start), text: source.Value.Value}, nil
	default:
		return b.scalar(source.GetToken())
	}
}

func (b *treeBuilder) scalar(tk *token.Token) (*node, error) {
	n := &node{at: positionOf(tk), text: tk.Value}
	b.weight += len(n.text)
	switch tk.Type {
	case token.ImplicitNullType:
		n.kind, n.spelt, n.text = nullNode, true, ""
	case token.NullType:
		n.kind, n.spelt = nullNode, true
	case token.StringType:
		first, _ := utf8.DecodeRuneInString(n.text)
		if strings.ContainsRune(curlyQuotes, first) {
			return nil, curlyQuoteError(n.at)
		}
		if first == '\u00a0' {
			return nil, syntaxErrorf(n.at, "a no-break space does not separate or indent: use an ordinary space")
		}
	}
	return n, nil
}

// tagged refuses other tags, as ignoring one would turn the script `! grep x` into `grep x`.
func (b *treeBuilder) tagged(source *ast.TagNode) (*node, error) {
	switch source.Start.Value {
	case "!!str", "!!int", "!!float", "!!bool", "!!seq", "!!map":
		return b.build(source.Value)
	}
	return nil, syntaxErrorf(positionOf(source.Start), "YAML tags are not supported: quote text that starts with !")
}

func (b *treeBuilder) anchor(source *ast.AnchorNode) (*node, error) {
	before := b.weight
	n, err := b.build(source.Value)
	b.anchors[source.Name.GetToken().Value] = anchor{node: n, weight: b.weight - before}
	return n, err
}

func (b *treeBuilder) alias(source *ast.AliasNode) (*node, error) {
	name, at := source.Value.GetToken().Value, positionOf(source.Start)
	target, ok := b.anchors[name]
	if !ok {
		return nil, syntaxErrorf(at, "no anchor %s comes before this alias: define it first, or quote text that starts with *", quote(name))
	}
	if b.weight += target.weight; b.weight > maxWeight {
		return nil, syntaxErrorf(at, "the file is too large with its aliases written out: repeat less, or split it")
	}
	return target.node, nil
}

func (b *treeBuilder) list(source *ast.SequenceNode) (*node, error) {
	n := &node{kind: listNode, at: positionOf(source.Start)}
	for _, value := range source.Values {
		item, err := b.build(value)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	return n, nil
}

func (b *treeBuilder) mapping(source *ast.MappingNode) (*node, error) {
	n := &node{kind: mappingNode, at: positionOf(source.Start)}
	var merge *entry
	for i, pair := range source.Values {
		e, err := b.entry(pair)
		if err != nil {
			return nil, err
		}
		if i == 0 && !source.IsFlowStyle {
			n.at = e.at
		}
		switch {
		case !pair.Key.IsMergeKey():
			n.entries = append(n.entries, e)
		case merge != nil:
			return nil, syntaxErrorf(e.at, "<< is given twice: merge several mappings with <<: [*first, *second]")
		default:
			merge = &e
		}
	}
	if merge == nil {
		return n, nil
	}
	return n, mergeInto(n, *merge)
}

func (b *treeBuilder) entry(pair *ast.MappingValueNode) (entry, error) {
	key, err := b.build(pair.Key)
	if err != nil {
		return entry{}, err
	}
	switch {
	case key.kind == listNode || key.kind == mappingNode:
		return entry{}, syntaxErrorf(key.at, "a key must be text, not %s", key.kind)
	case pair.Start.Type == token.MappingValueType:
	case key.text != "" && key.text[0] >= '0' && key.text[0] <= '9':
		return entry{}, syntaxErrorf(key.at, "a comma inside { } ends the value: write a decimal point in place of a decimal comma")
	default:
		return entry{}, syntaxErrorf(key.at, "a key has no value: put a colon and a space after it, and quote text that holds a comma")
	}
	value, err := b.build(pair.Value)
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
				return syntaxErrorf(e.at, "key %s is given twice: remove one", quote(e.key))
			}
			own[e.key], e.merged = true, true
			n.entries = append(n.entries, e)
		}
	}
	return nil
}
