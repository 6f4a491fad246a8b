package ids

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestIdsSortByTime(t *testing.T) {
	last := Task.At(time.Now())
	for range 10000 {
		id := Task.New()
		require.Regexp(t, `^t-[0-9a-z]{16}$`, id)
		require.Greater(t, id, last)
		last = id
	}
	require.Less(t, last, Task.At(time.Now().Add(time.Millisecond)))
	require.Equal(t, Task.At(time.UnixMilli(0)), Task.At(time.Time{}))
}
