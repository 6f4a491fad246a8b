package contract

import (
	"context"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 5 * time.Second
	// A plug-in that fails this often is not waited for any longer.
	maxUnknowns = 5
)

// await polls, ever more slowly, until done says so or fails.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if finished, err := done(); finished || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Wrapf(ctx.Err(), "waiting for %s", what)
		case <-time.After(pause):
		}
	}
}

// retry repeats a call after the errors that Muster would repeat it after, and returns the last.
func retry(ctx context.Context, call func() error) (err error) {
	unknowns := 0
	_ = await(ctx, "", func() (bool, error) {
		if err = call(); err == nil {
			return true, nil
		}
		if cloud.KindOf(err) == cloud.Unknown {
			unknowns++
			return unknowns == maxUnknowns, nil
		}
		return cloud.KindOf(err) != cloud.Throttled, nil
	})
	return err
}

// broken is a breach of the contract, which is not retried.
func broken(format string, args ...any) error {
	return cloud.WithKind(cloud.Invalid, errors.Errorf(format, args...))
}
