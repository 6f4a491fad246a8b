package fleet_test

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/store"
)

func TestTimesAndIDsComeFromTheClockPassedIn(t *testing.T) {
	submitted := time.Date(2101, 2, 3, 4, 5, 6, 0, time.UTC)
	ordered, assigned := submitted.Add(time.Second), submitted.Add(2*time.Second)
	clock := clockwork.NewFakeClockAt(submitted)
	p := startWithClock(t, clock)
	id := p.submitOne("linux")
	clock.Advance(time.Second)
	a := p.launch(1)[0]
	clock.Advance(time.Second)
	a.take()

	madeAt := func(want time.Time, kind store.IDKind, id string, stored time.Time) {
		t.Helper()
		assert.WithinDuration(t, want, stored, 0, id)
		assert.GreaterOrEqual(t, id, kind.At(want))
		assert.Less(t, id, kind.At(want.Add(time.Millisecond)))
	}
	host, events := p.host(a.id), p.events(id, "task.assigned")
	require.Len(t, events, 1)
	madeAt(submitted, store.TaskID, id, p.task(id).SubmittedAt)
	madeAt(ordered, store.HostID, host.ID, host.CreatedAt)
	madeAt(assigned, store.EventID, events[0].ID, events[0].Time)
	assert.WithinDuration(t, assigned, host.Work[0].AssignedAt, 0)
	assert.WithinDuration(t, assigned, p.lastSeen(a.id), 0)
	assert.WithinDuration(t, assigned, p.snapshot().Now, 0)
}
