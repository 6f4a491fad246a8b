package queue

import (
	"context"
	"time"

	"github.com/mongodb/amboy"
)

// At shutdown Amboy cancels its running jobs, and then refuses to record their ends. Each would keep its scope until
// its lock timed out, and then run again. So a job and the record of its end both outlive Amboy's context.
const (
	// completeTimeout is how long the record of a job's end waits for the database. It is longer than an election.
	completeTimeout = 30 * time.Second
	// shutdownWriteTimeout bounds each write that goes on during shutdown.
	shutdownWriteTimeout = 5 * time.Second
)

// withGrace returns a job's context, which ends at its time limit or when Close has waited long enough.
func (q *Queue) withGrace(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	detach := context.AfterFunc(q.aborted, cancel)
	return ctx, func() { detach(); cancel() }
}

// Complete records a job's end, even during shutdown.
func (m *mongoQueue) Complete(ctx context.Context, j amboy.Job) error {
	writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), completeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { m.process.clock.AfterFunc(shutdownWriteTimeout, cancel) })()
	if err := m.ownerOf(j).Complete(writing, j); err != nil {
		return err
	}
	if ended, ok := j.(anyJob); ok {
		m.offerSuccessor(ctx, ended.document().Job.Request)
	}
	return nil
}
