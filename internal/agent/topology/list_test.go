package topology

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLists(t *testing.T) {
	for text, want := range map[string][]int{"": nil, "\n": nil, "3": {3}, "8, 0-2,1\n": {0, 1, 2, 8}, "8191": {8191}} {
		ids, err := ParseList(text)
		require.NoError(t, err)
		assert.Equal(t, want, ids)
	}
	for _, text := range []string{"a", "1,", "-1", "+1", "3-1", "1-2-3", "8192", "0-99999999999"} {
		_, err := ParseList(text)
		assert.ErrorContains(t, err, "write a list such as", text)
	}
	assert.Equal(t, "0-2,4,6-7", FormatList([]int{7, 6, 4, 4, 0, 1, 2}))
}

func TestMasks(t *testing.T) {
	ids, err := parseMask("3,00000000,80000001\n")
	require.NoError(t, err)
	assert.Equal(t, []int{0, 31, 64, 65}, ids)
	for _, text := range []string{"g", "1,,1", "100000000", "1" + strings.Repeat(",0", 256)} {
		_, err := parseMask(text)
		assert.Error(t, err, text)
	}
}

func FuzzList(f *testing.F) {
	f.Add("0-3,8,2")
	f.Add("0-8191")
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := ParseList(text)
		if err != nil {
			require.Regexp(t, `^".*" is not a CPU`, err.Error())
			require.Less(t, len(err.Error()), 600)
			return
		}
		require.True(t, slices.IsSorted(ids) && len(ids) <= maxID+1)
		again, err := ParseList(FormatList(ids))
		require.NoError(t, err)
		require.Equal(t, ids, again)
	})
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
