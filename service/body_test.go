package service

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The decoder's own tokens say how deep a body is.
func FuzzBodyShape(f *testing.F) {
	for _, depth := range []int{maxBodyDepth, maxBodyDepth + 1} {
		f.Add(strings.Repeat("[", depth) + strings.Repeat("]", depth))
		f.Add(strings.Repeat(`{"]\"}\\":`, depth) + `"[["` + strings.Repeat("}", depth))
	}
	f.Add(`]],"\`)
	f.Fuzz(func(t *testing.T, body string) {
		err := checkShape([]byte(body))
		if !json.Valid([]byte(body)) || len(body) > maxListLength {
			return
		}
		decoder, depth, deepest := json.NewDecoder(strings.NewReader(body)), 0, 0
		decoder.UseNumber()
		for token, end := decoder.Token(); end == nil; token, end = decoder.Token() {
			switch token {
			case json.Delim('['), json.Delim('{'):
				depth++
			case json.Delim(']'), json.Delim('}'):
				depth--
			}
			deepest = max(deepest, depth)
		}
		require.Equal(t, deepest > maxBodyDepth, err != nil, err)
	})
}

func TestALargeBodyHoldsUpOnlyItsSender(t *testing.T) {
	large := &turns{taken: map[turn]chan struct{}{}}
	hurried, cancel := context.WithCancel(t.Context())
	cancel()
	end, _ := large.take(hurried, turn{"submit", "ada"})
	_, ok := large.take(hurried, turn{"submit", "ada"})
	assert.False(t, ok)
	_, ok = large.take(hurried, turn{"submit", "sam"})
	assert.True(t, ok)
	go end()
	_, ok = large.take(t.Context(), turn{"submit", "ada"})
	assert.True(t, ok)
}
