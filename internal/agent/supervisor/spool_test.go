package supervisor

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSpoolAccountsForEveryByte(t *testing.T) {
	folder := Folder(t.TempDir())
	path := folder.Path(outputFile)
	gap := regexp.MustCompile(`^([a-z]*)\n?\[muster: (\d+) bytes dropped[^\n]*\n([a-z]*)$`)
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		limit := rapid.IntRange(0, 1000).Draw(t, "limit")
		chunks := rapid.SliceOf(rapid.StringMatching("[a-z]{0,300}")).Draw(t, "chunks")
		s := newSpool(folder, int64(limit))
		for _, chunk := range chunks {
			require.NoError(t, s.write([]byte(chunk)))
		}
		require.NoError(t, s.close())

		stored, err := os.ReadFile(path)
		require.NoError(t, err)
		require.LessOrEqual(t, len(stored), limit)
		require.EqualValues(t, len(stored), s.size)
		all := strings.Join(chunks, "")
		if len(all) <= limit {
			require.Equal(t, all, string(stored))
		} else if limit >= minTail {
			parts := gap.FindStringSubmatch(string(stored))
			require.NotNil(t, parts, string(stored))
			dropped, err := strconv.Atoi(parts[2])
			require.NoError(t, err)
			require.Equal(t, all[:len(parts[1])], parts[1])
			require.Equal(t, all[len(parts[1])+dropped:], parts[3])
		}
	})
}
