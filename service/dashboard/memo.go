package dashboard

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/mongodb/grip/recovery"
)

const (
	// A page waits this long for the parts that read a whole pool or fleet, and otherwise shows them at its next refresh.
	slowPartBudget = 70 * time.Millisecond
	// Such a part is worked out again only after this many times as long as it took, however many pages are open.
	restFactor   = 5
	memoLifetime = 30 * time.Second
	maxMemos     = 256
)

// memo holds the latest answers to questions that are slow in a large fleet.
type memo[T any] struct {
	mutex   sync.Mutex
	answers map[string]*answer[T]
}

type answer[T any] struct {
	value    *T // nil before the first
	err      error
	at, rest time.Time
	working  chan struct{} // nil unless it is being worked out
}

// ask starts on an answer, and returns the function that waits for it. That gives a recent one, or else nil.
func (m *memo[T]) ask(ctx context.Context, key string, work func(context.Context) (T, error)) func() (*T, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	maps.DeleteFunc(m.answers, func(_ string, a *answer[T]) bool { return a.working == nil && time.Since(a.at) > memoLifetime })
	if len(m.answers) >= maxMemos {
		maps.DeleteFunc(m.answers, func(other string, a *answer[T]) bool { return a.working == nil && other != key })
	}
	if m.answers == nil {
		m.answers = map[string]*answer[T]{}
	}
	a := m.answers[key]
	if a == nil {
		a = &answer[T]{}
		m.answers[key] = a
	}
	if a.working == nil && time.Now().After(a.rest) {
		a.working = make(chan struct{})
		go m.fill(context.WithoutCancel(ctx), a, work)
	}
	working, budget := a.working, time.After(slowPartBudget)
	return func() (*T, error) {
		if working != nil {
			select {
			case <-working:
			case <-budget:
			}
		}
		m.mutex.Lock()
		defer m.mutex.Unlock()
		return a.value, a.err
	}
}

func (m *memo[T]) fill(ctx context.Context, a *answer[T], work func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := time.Now()
	value, err := func() (_ T, err error) {
		// net/http would contain a panic in a handler, but this is not its goroutine.
		defer func() {
			if cause := recover(); cause != nil {
				err = recovery.HandlePanicWithError(cause, nil, "working out a part of a page")
			}
		}()
		return work(ctx)
	}()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	a.value, a.err, a.at, a.rest = &value, err, time.Now(), time.Time{}
	if took := a.at.Sub(began); took > slowPartBudget/10 && err == nil {
		a.rest = a.at.Add(restFactor * took)
	}
	close(a.working)
	a.working = nil
}
