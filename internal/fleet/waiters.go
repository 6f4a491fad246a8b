package fleet

import (
	"context"
	"slices"
	"sync"
	"time"
)

// waiters wakes the requests that wait for a task or host to change.
type waiters struct {
	mutex sync.Mutex
	byID  map[string][]chan struct{}
}

// await runs check, and again whenever the record changes, until check is done or the wait that it asks for has
// passed since the start. It listens before it checks, so no change falls between the two.
func (w *waiters) await(ctx context.Context, id string, check func() (wait time.Duration, err error)) error {
	changed := make(chan struct{}, 1)
	w.add(id, changed)
	defer w.remove(id, changed)
	for start := time.Now(); ; {
		wait, err := check()
		if err != nil || wait <= 0 {
			return err
		}
		select {
		case <-changed:
		case <-time.After(wait - time.Since(start)):
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *waiters) add(id string, changed chan struct{}) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.byID == nil {
		w.byID = map[string][]chan struct{}{}
	}
	w.byID[id] = append(w.byID[id], changed)
}

func (w *waiters) remove(id string, changed chan struct{}) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.byID[id] = slices.DeleteFunc(w.byID[id], func(other chan struct{}) bool { return other == changed })
	if len(w.byID[id]) == 0 {
		delete(w.byID, id)
	}
}

func (w *waiters) wake(ids []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, id := range ids {
		signal(w.byID[id]...)
	}
}

func (w *waiters) wakeAll() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, channels := range w.byID {
		signal(channels...)
	}
}

func signal(channels ...chan struct{}) {
	for _, channel := range channels {
		select {
		case channel <- struct{}{}:
		default:
		}
	}
}
