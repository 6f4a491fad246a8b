package spec

import (
	"encoding/json"
	"strings"
)

// free returns, as JSON, a value that no Go type describes: a plug-in's section. Keys keep their order.
func (d *decoder) free(path string, n *node) string {
	var parts []string
	switch {
	case n.kind == listNode:
		for i, item := range n.items {
			parts = append(parts, d.free(ItemPath(path, i), item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case n.kind == mappingNode:
		seen := map[string]position{}
		for _, e := range n.entries {
			if at := KeyPath(path, e.key); d.claim(at, e.key, e, seen) {
				parts = append(parts, quoteJSON(e.key)+":"+d.free(at, e.value))
			}
		}
		return "{" + strings.Join(parts, ",") + "}"
	case n.kind == nullNode:
		return "null"
	case n.literal != "":
		return n.literal
	default:
		return quoteJSON(n.text)
	}
}

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
