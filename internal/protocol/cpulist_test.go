package protocol

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLists(t *testing.T) {
	for text, want := range map[string][]int{"": nil, "\n": nil, "3": {3}, "8, 0-2,1\n": {0, 1, 2, 8}, "8191": {8191}} {
		ids, err := ParseCPUList(text)
		require.NoError(t, err)
		assert.Equal(t, want, ids)
	}
	for _, text := range []string{"a", "1,", "-1", "+1", "3-1", "1-2-3", "8192", "0-99999999999"} {
		_, err := ParseCPUList(text)
		assert.ErrorContains(t, err, "write a list such as", text)
	}
	assert.Equal(t, "0-2,4,6-7", FormatCPUList([]int{7, 6, 4, 4, 0, 1, 2}))
}

func FuzzList(f *testing.F) {
	f.Add("0-3,8,2")
	f.Add("0-8191")
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := ParseCPUList(text)
		if err != nil {
			require.Regexp(t, `^".*" is not a CPU`, err.Error())
			require.Less(t, len(err.Error()), 600)
			return
		}
		require.True(t, slices.IsSorted(ids) && len(ids) <= MaxCPUs)
		again, err := ParseCPUList(FormatCPUList(ids))
		require.NoError(t, err)
		require.Equal(t, ids, again)
	})
}
