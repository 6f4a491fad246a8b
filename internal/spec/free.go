package spec

import "encoding/json"

// free appends, as JSON, a value that no Go type describes: a plug-in's section.
func (d *decoder) free(out []byte, path string, n *node) []byte {
	switch {
	case n.kind == listNode:
		out = append(out, '[')
		for i, item := range n.items {
			out = d.free(separate(out, i), ItemPath(path, i), item)
		}
		return append(out, ']')
	case n.kind == mappingNode:
		out = append(out, '{')
		seen := map[string]position{}
		for _, e := range n.entries {
			if at, before := KeyPath(path, e.key), len(seen); d.claim(at, e.key, e, seen) {
				out = d.free(append(appendText(separate(out, before), e.key), ':'), at, e.value)
			}
		}
		return append(out, '}')
	case n.kind == nullNode:
		return append(out, "null"...)
	case n.literal != "":
		return append(out, n.literal...)
	default:
		return appendText(out, n.text)
	}
}

func separate(out []byte, written int) []byte {
	if written > 0 {
		return append(out, ',')
	}
	return out
}

func appendText(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(out, quoted...)
}
