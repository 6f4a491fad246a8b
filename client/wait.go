package client

import (
	"context"
	"iter"

	"github.com/cenkalti/backoff/v5"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

// WaitTask returns the task once it has ended, in whichever final state.
func (c *Client) WaitTask(ctx context.Context, id string) (model.Task, error) {
	return c.pollTask(ctx, id, func(task model.Task) bool { return task.State.Final() })
}

// WaitJob returns the job once it has finished or failed.
func (c *Client) WaitJob(ctx context.Context, id string) (model.Job, error) {
	return poll(ctx, c,
		func() (model.Job, error) { return c.Job(ctx, id) },
		func(job model.Job) bool { return job.State == model.JobFinished || job.State == model.JobFailed })
}

// Follow yields a task's output as it is written, from the start of an attempt (0 is the current one) and on
// through later attempts, until the task has ended. Each piece has data or is Expired. An error is the last thing
// that it yields.
func (c *Client) Follow(ctx context.Context, id string, attempt int) iter.Seq2[model.Output, error] {
	return func(yield func(model.Output, error) bool) {
		for number, offset := attempt, int64(0); ; {
			piece, err := c.nextPiece(ctx, id, number, offset)
			if err != nil {
				yield(model.Output{}, err)
				return
			}
			if (len(piece.Data) > 0 || piece.Expired) && !yield(piece, nil) {
				return
			}
			number, offset = piece.Attempt, piece.Next
			if len(piece.Data) > 0 && !piece.Expired {
				continue
			}
			retried := func(task model.Task) bool { return task.Current() != nil && task.Current().Number > number }
			task, err := c.pollTask(ctx, id, func(task model.Task) bool { return task.State.Final() || retried(task) })
			if err != nil {
				yield(model.Output{}, err)
				return
			}
			if !retried(task) {
				return
			}
			number, offset = number+1, 0
		}
	}
}

// nextPiece waits for more output, or for the attempt's output to end or expire.
func (c *Client) nextPiece(ctx context.Context, id string, attempt int, offset int64) (model.Output, error) {
	return poll(ctx, c,
		func() (model.Output, error) { return c.output(ctx, id, attempt, offset, true) },
		func(piece model.Output) bool { return len(piece.Data) > 0 || piece.Ended || piece.Expired })
}

func (c *Client) pollTask(ctx context.Context, id string, done func(model.Task) bool) (model.Task, error) {
	return poll(ctx, c, func() (model.Task, error) { return c.Task(ctx, id) }, done)
}

var errNotDone = errors.New("not done yet")

// poll fetches until it gets a value that is done, or an error other than an outage.
func poll[T any](ctx context.Context, c *Client, fetch func() (T, error), done func(T) bool) (T, error) {
	down := false
	return retry(ctx, func() (T, error) {
		value, err := fetch()
		switch {
		case err == nil && done(value), err != nil && !isOutage(err):
			return value, backoff.Permanent(err)
		case err != nil && !down:
			c.onOutage(err)
		}
		down = err != nil
		return value, errNotDone
	})
}
