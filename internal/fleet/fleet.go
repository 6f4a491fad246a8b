// Package fleet makes every change to the fleet's records: what users and agents ask for, and what the scheduler
// plans. Each change is one transaction that checks its conditions afresh and stores its events.
package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/musterfleet/muster/internal/plugin"
	"github.com/musterfleet/muster/internal/store"
)

// Fleet is safe for concurrent use, and any number of processes may have one on the same database.
type Fleet struct {
	store    *store.Store
	plugins  plugin.Folder
	describe Describe
	cache    cache
	waiters  waiters
	// dispatchDue holds a token while a round of dispatch is owed.
	dispatchDue chan struct{}

	heardMutex sync.Mutex
	heard      map[string]time.Time // heartbeats that are not stored yet
}

// New returns the fleet that the store holds.
func New(s *store.Store) *Fleet {
	f := &Fleet{store: s, dispatchDue: make(chan struct{}, 1), heard: map[string]time.Time{}}
	s.Subscribe(f.notice)
	return f
}

// Store is for queries.
func (f *Fleet) Store() *store.Store { return f.store }

func (f *Fleet) notice(n store.Notice) {
	if n.Settings {
		f.cache.clear()
	}
	if n.Dispatch {
		f.wakeDispatch()
	}
	if n.Gap {
		f.waiters.wakeAll()
	}
	f.waiters.wake(n.Hosts)
	f.waiters.wake(n.Tasks)
}

// change is a transaction with the fleet's transitions as its methods.
type change struct {
	*store.Tx
}

func (f *Fleet) write(ctx context.Context, reads store.Reads, apply func(change) error) error {
	return f.store.Write(ctx, reads, func(tx *store.Tx) error { return apply(change{tx}) })
}

// writeFor is write for a change with a result, which starts from zero at each try.
func writeFor[T any](ctx context.Context, f *Fleet, reads store.Reads, apply func(change, *T) error) (T, error) {
	var result, zero T
	err := f.write(ctx, reads, func(c change) error {
		result = zero
		return apply(c, &result)
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}
