package ci

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/record"
)

// System is one CI system's API and webhooks. It never sees the database, and is safe for concurrent use.
type System interface {
	// Covers reports whether the settings take in a repository.
	Covers(repository string) bool
	// ReadWebhook verifies and reads a delivery. Its error may wrap ErrUnverified, ErrMalformed or ErrIgnored.
	ReadWebhook(header http.Header, body []byte) (Sighting, error)

	// Repositories lists those whose jobs Muster runs, and OpenRuns the runs in one that may have a job queued.
	Repositories(ctx context.Context) ([]string, error)
	OpenRuns(ctx context.Context, repository string) ([]int64, error)
	// Jobs lists a run's jobs, and Job asks after one to settle its doubts.
	Jobs(ctx context.Context, repository string, run int64) ([]Sighting, error)
	Job(ctx context.Context, known *record.CIJob) (Sighting, error)

	// Register makes a runner that takes one job, and returns its id and the secret variables that start it.
	Register(ctx context.Context, name string, labels []string) (id int64, env map[string]string, err error)
	// Deregister removes a runner unless it has a job.
	Deregister(ctx context.Context, id int64, name string) (Removal, error)
	// Runners lists every registration, other installations' too.
	Runners(ctx context.Context) ([]Registration, error)

	// Quota returns the rate limit as it last stood.
	Quota() Quota
	// WaitUntil adds a time before which no request may be made, and returns the latest such time.
	WaitUntil(time.Time) time.Time
}

// Errors that a System wraps.
var (
	ErrUnverified = errors.New("the delivery cannot be verified")
	ErrMalformed  = errors.New("the event cannot be read")
	ErrIgnored    = errors.New("ignored")
	// ErrLimited is for a request that was not made, or was refused, because of a rate limit.
	ErrLimited = errors.New("the rate limit is reached")
)

// Removal is the answer to a request to deregister a runner.
type Removal int

// Removals.
const (
	Removed Removal = iota + 1
	Absent          // it was not registered
	Refused         // it has a job
)

type counterKey struct{}

// CountRequest is for a System to call with each request that counts toward its Quota.
func CountRequest(ctx context.Context) {
	if counter, ok := ctx.Value(counterKey{}).(*atomic.Int64); ok {
		counter.Add(1)
	}
}

// Counting returns a context, and a function that says how many requests have been made with it.
func Counting(ctx context.Context) (context.Context, func() int64) {
	counter := new(atomic.Int64)
	return context.WithValue(ctx, counterKey{}, counter), counter.Load
}
