package topology

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMasks(t *testing.T) {
	ids, err := parseMask("3,00000000,80000001\n")
	require.NoError(t, err)
	assert.Equal(t, []int{0, 31, 64, 65}, ids)
	for _, text := range []string{"g", "1,,1", "100000000", "1" + strings.Repeat(",0", 256)} {
		_, err := parseMask(text)
		assert.Error(t, err, text)
	}
}

func FuzzMask(f *testing.F) {
	f.Add("00000003,f0000000,0003f000")
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := parseMask(text)
		if err != nil {
			return
		}
		words := make([]uint32, (maxID+1)/32)
		for _, id := range ids {
			words[id/32] |= 1 << (id % 32)
		}
		slices.Reverse(words)
		again, err := parseMask(strings.ReplaceAll(strings.Trim(fmt.Sprintf("%08x", words), "[]"), " ", ","))
		require.NoError(t, err)
		require.Equal(t, ids, again)
		require.True(t, slices.IsSorted(ids))
	})
}
