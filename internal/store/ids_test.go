package store

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
)

func TestIDsSortByTimeEvenWhenTheClockStepsBack(t *testing.T) {
	clock := clockwork.NewFakeClock()
	ids, last := NewIDs(clock), TaskID.At(clock.Now())
	for i := range 10000 {
		id := ids.New(TaskID)
		require.Regexp(t, `^t-[0-9a-z]{16}$`, id)
		require.Greater(t, id, last)
		last = id
		clock.Advance([]time.Duration{0, -time.Second, time.Second + time.Millisecond, 0}[i%4])
	}
	require.Less(t, last, TaskID.At(clock.Now().Add(time.Millisecond)))
	require.Equal(t, TaskID.At(time.UnixMilli(0)), TaskID.At(time.Time{}))
}
