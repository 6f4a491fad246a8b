package queue

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/x/mongo/driver/connstring"

	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

const (
	plan  model.JobType = "plan"
	call  model.JobType = "call"
	hasty model.JobType = "hasty"

	patience = 30 * time.Second
)

// lasting has locks that outlast any test.
func lasting() timing {
	return timing{lock: time.Hour, retry: time.Millisecond, grace: patience, nudge: time.Second}
}

// process is one process's queue, with its own connection. Each job that it runs waits for the test to end it.
type process struct {
	*Queue
	t       testing.TB
	db      *mongo.Database
	types   map[model.JobType]*Type[Header]
	started chan run
}

type run struct {
	Header
	Type model.JobType
	end  chan func() error
}

func (r run) finish(err error) { r.end <- func() error { return err } }

func connect(t testing.TB, uri string, more ...*options.ClientOptions) *mongo.Database {
	t.Helper()
	parsed, err := connstring.Parse(uri)
	require.NoError(t, err)
	client, err := mongo.Connect(t.Context(), append(more, options.Client().ApplyURI(uri))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	return client.Database(parsed.Database)
}

func newProcess(t testing.TB, uri string, timing timing) *process {
	t.Helper()
	return openProcess(t, connect(t, uri), clockwork.NewRealClock(), timing)
}

func openProcess(t testing.TB, db *mongo.Database, clock clockwork.Clock, timing timing) *process {
	t.Helper()
	q, err := open(t.Context(), db, clock, timing)
	require.NoError(t, err)
	p := &process{Queue: q, t: t, db: db, types: map[model.JobType]*Type[Header]{}, started: make(chan run, 100)}
	for _, kind := range []Kind{
		{Name: plan, Queue: Control, TimeLimit: time.Minute, Attempts: 2},
		{Name: call, Queue: Provider, TimeLimit: time.Minute, Attempts: 1},
		{Name: hasty, Queue: Control, TimeLimit: 50 * time.Millisecond, Attempts: 1},
	} {
		p.types[kind.Name] = Register(q, kind, func(ctx context.Context, header Header) (model.JobResult, error) {
			r := run{Header: header, Type: kind.Name, end: make(chan func() error, 1)}
			p.started <- r
			select {
			case end := <-r.end:
				return model.JobResult{Summary: "ran for " + header.Pool}, end()
			case <-ctx.Done():
				return model.JobResult{}, ctx.Err()
			}
		})
	}
	t.Cleanup(func() {
		if p.abort != nil {
			p.abort()
		}
		p.Close(context.Background())
	})
	return p
}

// count registers a job that ends at once, and adds its runs to the counter.
func (p *process) count(runs *atomic.Int64) *Type[Header] {
	return Register(p.Queue, Kind{Name: "count", Queue: Provider, TimeLimit: time.Minute, Attempts: 1}, func(context.Context, Header) (model.JobResult, error) {
		runs.Add(1)
		return model.JobResult{}, nil
	})
}

func (p *process) start() *process {
	require.NoError(p.t, p.Start(p.t.Context()))
	return p
}

func (p *process) put(jobType model.JobType, pool string) string {
	p.t.Helper()
	job, err := p.types[jobType].Put(p.t.Context(), Header{Pool: pool})
	require.NoError(p.t, err)
	return job.ID
}

// next waits for a job to start here.
func (p *process) next() run {
	p.t.Helper()
	select {
	case r := <-p.started:
		return r
	case <-time.After(patience):
		require.FailNow(p.t, "no job started")
		return run{}
	}
}

func (p *process) await(id string, state model.JobState) (job model.Job) {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		job, _ = p.Job(p.t.Context(), id)
		return job.State == state
	}, patience, 10*time.Millisecond, "job %s did not become %s", id, state)
	return job
}

// list returns the ids on every page.
func (p *process) list(filter model.Filter) (ids []string) {
	p.t.Helper()
	for {
		page, err := p.Jobs(p.t.Context(), filter)
		require.NoError(p.t, err)
		for _, job := range page.Items {
			ids = append(ids, job.ID)
		}
		if filter.After = page.Next; page.Next == "" {
			return ids
		}
	}
}
