package store

import (
	"context"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/store/mongotest"
)

func TestRunTimesAreSeenAtOnceHereAndSoonElsewhere(t *testing.T) {
	t.Parallel()
	uri, ctx, clock := mongotest.URI(t), t.Context(), clockwork.NewFakeClockAt(time.Now())
	s, other := must(Open(ctx, uri, clock)), open(t, uri)
	read := func(ctx context.Context, s *Store) []time.Duration {
		return must(s.Tasks.RunTimes(ctx, "linux", []string{"build"}))["build"]
	}
	learn := func(took time.Duration) { put(t, s, func(tx *Tx) { tx.LearnRunTime("linux", "build", took) }) }

	require.Error(t, s.Write(ctx, Reads{}, func(tx *Tx) error { tx.LearnRunTime("linux", "build", 9); return errors.New("refused") }))
	learn(1)
	assert.Equal(t, []time.Duration{1}, read(ctx, s))
	assert.Empty(t, read(ctx, other))
	require.Eventually(t, func() bool { clock.Advance(runTimesDelay); return len(read(ctx, other)) == 1 }, time.Minute, 10*time.Millisecond)

	learn(2)
	require.NoError(t, s.ReadSnapshot(ctx, func(snapshot context.Context) error {
		must(s.Settings(snapshot))
		require.NoError(t, s.FlushRunTimes(ctx))
		assert.Equal(t, []time.Duration{1, 2}, read(snapshot, s), "a flush neither hides nor repeats one")
		return nil
	}))

	var latest []time.Duration
	put(t, s, func(tx *Tx) {
		latest = []time.Duration{2}
		for i := range time.Duration(runTimesKept - 1) {
			tx.LearnRunTime("linux", "build", 3+i)
			latest = append(latest, 3+i)
		}
	})
	assert.Equal(t, latest, read(ctx, s))
	require.NoError(t, s.Close(ctx))
	assert.Equal(t, latest, read(ctx, other))
}
