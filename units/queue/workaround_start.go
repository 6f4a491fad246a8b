package queue

import (
	"context"
	"sync"

	"github.com/mongodb/amboy"
	"github.com/pkg/errors"
)

// Amboy's Start writes a flag without a lock, after it has begun the goroutines that read it. They read it only once
// they have decoded a job, so no job is decoded while a queue starts.
var starting sync.RWMutex

func startWithoutRace(ctx context.Context, q amboy.Queue) error {
	starting.Lock()
	defer starting.Unlock()
	return errors.WithStack(q.Start(ctx))
}

// awaitStarts is called before a job is decoded.
func awaitStarts() {
	starting.RLock()
	defer starting.RUnlock()
}
