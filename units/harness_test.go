package units

import (
	"context"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/cloudtest"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

const (
	linux    = "linux"
	patience = 30 * time.Second
	// Past the pool's orphan_grace and idle_timeout, and short of its boot_timeout.
	pastGrace = 6 * time.Minute
)

func admin() fleet.Caller { return fleet.Caller{User: "ada", Role: model.RoleAdmin} }

// world is a fleet on its own database and cloud, with one pool. A job runs only when the test runs it, unless the
// test calls start.
type world struct {
	*Units
	t     testing.TB
	ctx   context.Context
	store *store.Store
	cloud *cloudtest.Cloud
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return openWorld(t)
}

func openWorld(t testing.TB) *world {
	t.Helper()
	db, err := store.Open(t.Context(), mongotest.URI(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close(context.Background()) })
	w := &world{t: t, ctx: t.Context(), store: db, cloud: cloudtest.New()}
	w.Units, err = Open(w.ctx, fleet.New(db), func(_ context.Context, settings *fleet.Settings, pool *model.Pool) (cloud.Provider, error) {
		return w.cloud.Provider(cloud.Scope{Installation: settings.Installation, Pool: *pool}), nil
	})
	require.NoError(t, err)
	t.Cleanup(func() { w.Close(context.Background()) })
	w.apply(model.Config{Pools: []model.Pool{newPool(linux)}})
	w.age(0)
	return w
}

// newPool has hosts of one slot, whose agents need send no heartbeats.
func newPool(name string) model.Pool {
	pool := model.NewPool(name, model.ProviderLocal)
	pool.MaxHosts, pool.HeartbeatTimeout, pool.Policy = 50, model.Duration(time.Hour), model.PolicyReactive
	return pool
}

func (w *world) apply(config model.Config) {
	w.t.Helper()
	_, err := w.fleet.Apply(w.ctx, "ada", &config, false)
	require.NoError(w.t, err)
}

func (w *world) start() { require.NoError(w.t, w.Start(w.ctx)) }

// age moves the hosts' past back, as if that time had gone by with a server listening.
func (w *world) age(d time.Duration) {
	w.t.Helper()
	earlier := bson.M{}
	for _, field := range []string{"created_at", "launched_at", "joined_at", "idle_since", "missing_since", "retired_at", "accounted_at", "serving_at", "terminated_at"} {
		earlier[field] = bson.M{"$ifNull": bson.A{bson.M{"$subtract": bson.A{"$" + field, d.Milliseconds()}}, "$$REMOVE"}}
	}
	server := store.Server{ID: "server", URL: "http://127.0.0.1:1", UpSince: time.Now().Add(-day), Seen: time.Now()}
	require.NoError(w.t, w.store.SaveHeartbeats(w.ctx, nil, server))
	// This waits for a majority, which makes the write before it visible too.
	_, err := w.store.Database().Collection("hosts").UpdateMany(w.ctx, bson.M{}, bson.A{bson.M{"$set": earlier}})
	require.NoError(w.t, err)
}

func (w *world) try(job model.JobType) (model.JobResult, error) {
	return w.Run(w.ctx, queue.Request{Type: job, Pool: linux})
}

// run runs jobs that must succeed, and returns the last one's result.
func (w *world) run(jobs ...model.JobType) (result model.JobResult) {
	w.t.Helper()
	for _, job := range jobs {
		result = w.do(queue.Request{Type: job, Pool: linux})
	}
	return result
}

func (w *world) do(request queue.Request) model.JobResult {
	w.t.Helper()
	result, err := w.Run(w.ctx, request)
	require.NoError(w.t, err, request.Type)
	return result
}

func (w *world) submit(pool, name string, n int) []string {
	w.t.Helper()
	tasks := slices.Repeat([]model.TaskSpec{{Command: model.Command{name}}}, n)
	receipt, err := w.fleet.Submit(w.ctx, admin(), &model.Submission{Pool: pool, Tasks: tasks})
	require.NoError(w.t, err)
	return receipt.Tasks
}

// order stores intents for n more tasks.
func (w *world) order(n int) {
	w.t.Helper()
	w.submit(linux, "build", n)
	w.run(model.JobAllocate)
}

// boot has the agent of each machine join with the credential that it was launched with.
func (w *world) boot(pool string) {
	w.t.Helper()
	for _, m := range w.cloud.Machines() {
		if m.Pool != pool {
			continue
		}
		caller, err := w.fleet.Authenticate(w.ctx, m.Agent.Credential)
		require.NoError(w.t, err)
		_, err = w.fleet.Join(w.ctx, caller, protocol.Join{Secret: protocol.HostSecretPrefix + rand.Text()})
		require.NoError(w.t, err)
	}
}

// work dispatches, and has each task that was assigned succeed.
func (w *world) work() {
	w.t.Helper()
	_, err := w.fleet.Dispatch(w.ctx)
	require.NoError(w.t, err)
	for _, h := range w.hosts(model.HostRunning) {
		for _, a := range h.Work {
			result := &protocol.Result{Outcome: model.OutcomeExited, ExitCode: new(0), EndedAt: time.Now()}
			progress := protocol.Progress{Ref: protocol.Ref{Task: a.Task, Attempt: a.Attempt}, StartedAt: a.AssignedAt, Result: result}
			_, err := w.fleet.Report(w.ctx, h.ID, protocol.Report{SentAt: time.Now(), Attempts: []protocol.Progress{progress}})
			require.NoError(w.t, err)
		}
	}
}

// idleHosts gives a pool n hosts that have each run a task, long enough ago to be drawn down.
func (w *world) idleHosts(pool string, n int) {
	w.t.Helper()
	w.submit(pool, "build", n)
	w.do(queue.Request{Type: model.JobAllocate, Pool: pool})
	w.do(queue.Request{Type: model.JobLaunch, Pool: pool})
	w.boot(pool)
	w.work()
	w.age(pastGrace)
}

func (w *world) hosts(state model.HostState) []record.Host {
	w.t.Helper()
	page, err := w.store.ListHosts(w.ctx, model.Filter{State: string(state)})
	require.NoError(w.t, err)
	return page.Items
}

type census = map[model.HostState]int

// expect checks every host's state, and how many machines really exist.
func (w *world) expect(machines int, hosts census) {
	w.t.Helper()
	found := census{}
	for _, h := range w.hosts("") {
		found[h.State]++
	}
	require.Equal(w.t, hosts, found)
	require.Len(w.t, w.cloud.Machines(), machines)
}

func (w *world) events(eventType string) []model.Event {
	w.t.Helper()
	page, err := w.store.ListEvents(w.ctx, model.Filter{Type: eventType})
	require.NoError(w.t, err)
	return page.Items
}

func (w *world) jobs(job model.JobType) []model.Job {
	w.t.Helper()
	page, err := w.queue.Jobs(w.ctx, model.Filter{Type: string(job)})
	require.NoError(w.t, err)
	return page.Items
}

func (w *world) await(what string, condition func() bool) {
	w.t.Helper()
	require.Eventually(w.t, condition, patience, 20*time.Millisecond, what)
}
