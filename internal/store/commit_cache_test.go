package store

import (
	"context"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store/mongotest"
)

func TestARecentHostIsNeverOlderThanTheLastNotice(t *testing.T) {
	t.Parallel()
	uri := mongotest.URI(t)
	connected := func() *Store {
		s, err := Open(t.Context(), uri, clockwork.NewRealClock())
		require.NoError(t, err)
		t.Cleanup(func() { _ = s.Close(context.Background()) })
		return s
	}
	here, there := connected(), connected()
	write := func(s *Store, reason string) {
		require.NoError(t, s.Write(t.Context(), Reads{}, func(tx *Tx) error {
			tx.Hosts.Get("h")
			tx.Hosts.Save("h", &record.Host{ID: "h", Reason: reason})
			return nil
		}))
	}
	reason := func() string {
		h, err := here.Hosts.GetCached(t.Context(), "h")
		require.NoError(t, err)
		return h.Reason
	}
	woken := make(chan struct{}, 100)
	here.Feeds.Changes.Subscribe(func(n Change) {
		if n.Gap || len(n.Hosts) > 0 {
			woken <- struct{}{}
		}
	})
	for range 5 {
		write(here, "ours")
		assert.Equal(t, "ours", reason())
		for len(woken) > 0 {
			<-woken
		}
		write(there, "theirs")
		for seen := false; !seen; seen = reason() == "theirs" {
			select {
			case <-woken:
			case <-time.After(time.Minute):
				require.FailNow(t, "no notice is left to wake a poll that read the old record")
			}
		}
	}
}

func TestACommitIsNotRememberedIfANoticeOvertookIt(t *testing.T) {
	r := commitCache{clock: clockwork.NewRealClock()}
	tx := &Tx{Tasks: &Table[record.Task]{}, Hosts: &Table[record.Host]{changed: []string{"a", "b"}, rows: map[string]*row[record.Host]{
		"a": {value: &record.Host{}}, "b": {value: &record.Host{}},
	}}}
	r.begin()
	r.evict(Change{Hosts: []string{"a"}})
	r.add(tx)
	assert.NotContains(t, r.newer, "a")
	assert.Contains(t, r.newer, "b")
}

func TestNothingIsRecalledWithoutNoticesOrAfterASlowCommit(t *testing.T) {
	r := commitCache{clock: clockwork.NewRealClock()}
	tx := &Tx{Tasks: &Table[record.Task]{}, Hosts: &Table[record.Host]{changed: []string{"a"}, rows: map[string]*row[record.Host]{"a": {value: &record.Host{}}}}}
	recalled := func(hearing bool, began time.Time) bool {
		r.setSubscribed(hearing)
		r.began = began
		r.add(tx)
		_, found := cached(&r, "a", committed.getHost)
		return found
	}
	assert.True(t, recalled(true, time.Now().Add(time.Hour)))
	assert.False(t, recalled(false, time.Now().Add(time.Hour)))
	assert.False(t, recalled(true, time.Now().Add(-commitCacheLifetime)))
}
