package store

import (
	"container/list"
	"sync"
	"time"
)

// WriteBacklog is the writes that this process has been asked for and has not yet answered.
type WriteBacklog struct {
	Writes int
	// Oldest is how long the first of them has waited.
	Oldest time.Duration
}

// pendingWrites holds when each unanswered write arrived, in that order.
type pendingWrites struct {
	mutex    sync.Mutex
	arrivals list.List // of time.Time
}

func (p *pendingWrites) add(now time.Time) (remove func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	element := p.arrivals.PushBack(now)
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.arrivals.Remove(element)
	}
}

// WriteBacklog needs no query, so it answers while the database does not.
func (s *Store) WriteBacklog() WriteBacklog {
	s.pending.mutex.Lock()
	defer s.pending.mutex.Unlock()
	if first := s.pending.arrivals.Front(); first != nil {
		return WriteBacklog{Writes: s.pending.arrivals.Len(), Oldest: s.clock.Since(first.Value.(time.Time))}
	}
	return WriteBacklog{}
}
