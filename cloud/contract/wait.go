package contract

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 5 * time.Second
	// A plug-in that fails this often is not waited for any longer.
	maxUnknowns = 5
)

var errNotYet = errors.New("not yet")

// await polls, ever more slowly, until done says so or fails.
func await(ctx context.Context, what string, done func() (bool, error)) (err error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: longestPause}
	_, gaveUp := backoff.Retry(ctx, func() (finished bool, _ error) {
		if finished, err = done(); finished || err != nil {
			return true, nil
		}
		return false, errNotYet
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	return cmp.Or(err, errors.Wrapf(gaveUp, "waiting for %s", what))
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
