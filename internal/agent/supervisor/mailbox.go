package supervisor

import (
	"context"
	"sync"
)

// mailbox is a queue whose writers never wait, so that a stalled process holds up no other.
type mailbox[T any] struct {
	mu     sync.Mutex
	items  []T
	filled chan struct{}
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{filled: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

// take waits for items and returns them all. It returns none only when ctx has ended.
func (m *mailbox[T]) take(ctx context.Context) []T {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.filled:
		}
		if items := m.drain(); len(items) > 0 {
			return items
		}
	}
}

func (m *mailbox[T]) drain() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = nil
	return items
}
