package metrics

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/cloudtest"
	"github.com/musterfleet/muster/internal/fleet/fleettest"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

// process is one process's metrics. No job runs in it unless the test starts its queue.
type process struct {
	*Metrics
	t        testing.TB
	launches *queue.Type[queue.Header]
	// finish ends the launch jobs once it is closed. That of the pool "bad" fails.
	finish chan struct{}
}

func newProcess(t testing.TB, uri string) process {
	t.Helper()
	db, err := store.Open(t.Context(), uri, clockwork.NewRealClock())
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close(context.Background()) })
	q, err := queue.Open(t.Context(), db.Database(), db.Clock())
	require.NoError(t, err)
	t.Cleanup(func() { q.Close(context.Background()) })
	finish := make(chan struct{})
	kind := queue.Kind{Name: model.JobLaunch, Queue: queue.Provider, TimeLimit: time.Minute, Attempts: 1}
	launches := queue.Register(q, kind, func(_ context.Context, args queue.Header) (model.JobResult, error) {
		if <-finish; args.Pool == "bad" {
			return model.JobResult{}, errors.New("it broke")
		}
		return model.JobResult{}, nil
	})
	return process{New(db, q), t, launches, finish}
}

func (p process) write(change func(*store.Tx)) {
	assert.NoError(p.t, p.store.Write(p.t.Context(), store.Reads{}, func(tx *store.Tx) error { change(tx); return nil }))
}

func (p process) text() string {
	answer := httptest.NewRecorder()
	p.WithFleet().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(p.t, http.StatusOK, answer.Code, answer.Body)
	return answer.Body.String()
}

type series map[string]float64

func (p process) scrape() series {
	found := series{}
	for line := range strings.Lines(p.text()) {
		if strings.HasPrefix(line, "muster_") {
			name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			value, err := strconv.ParseFloat(text, 64)
			require.NoError(p.t, err)
			found[name] = value
		}
	}
	return found
}

func addPool(tx *store.Tx, name string) *store.Pool {
	pool := &store.Pool{Name: name, Settings: model.NewPool(name, model.ProviderLocal)}
	pool.Settings.Sizes = []model.Size{{Name: "small"}, {Name: "large"}}
	tx.Pools.Save(name, pool)
	return pool
}

func addTask(tx *store.Tx, t record.Task) {
	t.ID = tx.NewID(store.TaskID)
	tx.Tasks.Save(t.ID, &t)
}

func addHost(tx *store.Tx, state model.HostState, pools ...string) {
	id := tx.NewID(store.HostID)
	tx.Hosts.Save(id, &record.Host{ID: id, State: state, Pool: pools[0], Pools: pools})
}

func TestGaugesShowWhatAnotherProcessStored(t *testing.T) {
	t.Parallel()
	uri := mongotest.URI(t)
	writer, reader := newProcess(t, uri), newProcess(t, uri)
	writer.write(func(tx *store.Tx) {
		tx.Settings().Paused = true
		tx.SaveSettings()
		addPool(tx, "quiet")
		addPool(tx, "lab").Settings.Provider = model.ProviderStatic
		pool := addPool(tx, "linux")
		pool.Billed, pool.Spend, pool.Settings.MaxHourlySpend = 2, 340_000, 5
		pool.Trouble.Trouble = model.Trouble{ProbeAt: tx.Now, Shortfall: &model.Shortfall{Slots: 7}, Backoffs: []model.Backoff{
			{Size: "small", Until: tx.Now.Add(-time.Second)}, {Size: "large", Location: "a", Until: tx.Now.Add(time.Hour)}, {Size: "large", Location: "b", Until: tx.Now.Add(time.Hour)},
		}}
		addHost(tx, model.HostBooting, "linux")
		addHost(tx, model.HostTerminated, "linux")
		addHost(tx, model.HostRunning, "lab", "quiet")
		// The first submitted was requeued just now, so it is not the one that has waited longest.
		addTask(tx, record.Task{State: model.TaskQueued, ReadyAt: tx.Now, Shape: record.Shape{Pool: "linux"}})
		addTask(tx, record.Task{State: model.TaskQueued, ReadyAt: tx.Now.Add(-time.Hour), Shape: record.Shape{Pool: "linux"}})
		addTask(tx, record.Task{State: model.TaskRunning, ReadyAt: tx.Now.Add(-9 * time.Hour), Shape: record.Shape{Pool: "linux"}})
		addTask(tx, record.Task{State: model.TaskQueued, Idle: true, ReadyAt: tx.Now.Add(-time.Hour), Shape: record.Shape{Pool: "lab"}})
	})
	got := reader.scrape()
	assert.Subset(t, got, series{
		`muster_database_up`: 1, `muster_paused`: 1,
		`muster_tasks{pool="linux",state="queued"}`: 2, `muster_tasks{pool="linux",state="running"}`: 1, `muster_tasks{pool="quiet",state="queued"}`: 0,
		`muster_oldest_queued_task_age_seconds{pool="lab"}`: 0, `muster_oldest_queued_task_age_seconds{pool="quiet"}`: 0,
		`muster_hosts{pool="linux",state="booting"}`: 1, `muster_hosts{pool="lab",state="running"}`: 1, `muster_hosts{pool="quiet",state="running"}`: 1,
		`muster_pool_billed_hosts{pool="linux"}`: 2, `muster_pool_max_hosts{pool="linux"}`: 10, `muster_pool_shortfall_slots{pool="linux"}`: 7,
		`muster_pool_hourly_spend{pool="linux"}`: 0.34, `muster_pool_max_hourly_spend{pool="linux"}`: 5,
		`muster_pool_boot_breaker_open{pool="linux"}`: 1, `muster_pool_boot_breaker_open{pool="quiet"}`: 0,
		`muster_pool_size_backed_off{pool="linux",size="large"}`: 1, `muster_pool_size_backed_off{pool="linux",size="small"}`: 0,
	})
	assert.InDelta(t, 3600, got[`muster_oldest_queued_task_age_seconds{pool="linux"}`], 300)
	assert.NotContains(t, got, `muster_pool_max_hourly_spend{pool="quiet"}`)
	assert.NotContains(t, got, `muster_pool_max_hosts{pool="lab"}`)
}

func TestAChangeCountsOnceAndOnlyIfCommitted(t *testing.T) {
	t.Parallel()
	uri := mongotest.URI(t)
	p, rival := newProcess(t, uri), newProcess(t, uri)
	p.write(func(tx *store.Tx) { addPool(tx, "linux") })
	change := func(tx *store.Tx) {
		pool := tx.Pools.Get("linux")
		pool.Submitted++
		tx.Pools.Save("linux", pool)
		tx.Record("task.running", "t-1", "linux", "started")
		tx.CountWait("linux", 2*time.Second)
		tx.WakeDispatch() // which the other process hears of
	}
	var tries atomic.Int32
	var conflict sync.Once
	p.write(func(tx *store.Tx) {
		tries.Add(1)
		change(tx)
		conflict.Do(func() { rival.write(change) })
	})
	require.Greater(t, tries.Load(), int32(1))
	require.Error(t, p.store.Write(t.Context(), store.Reads{}, func(tx *store.Tx) error { change(tx); return errors.New("refused") }))

	for _, each := range []process{p, rival} {
		assert.Subset(t, each.scrape(), series{
			`muster_events_total{pool="linux",type="task.running"}`: 1, `muster_task_wait_seconds_count{pool="linux"}`: 1, `muster_task_wait_seconds_sum{pool="linux"}`: 2,
		})
	}
}

func TestProviderErrorsCountUntilTheirPoolIsDeleted(t *testing.T) {
	t.Parallel()
	uri, machines := mongotest.URI(t), cloudtest.New()
	p := newProcess(t, uri)
	p.write(func(tx *store.Tx) {
		addPool(tx, "kept")
		addPool(tx, "doomed")
		tx.Record("pool.created", "doomed", "doomed", "applied")
	})
	provider := p.CountErrors("doomed", machines.Provider(cloud.Scope{}))
	machines.Inject(cloudtest.Launch, cloudtest.Refusal(cloud.Quota), cloudtest.Fault{}, cloudtest.Refusal(cloud.Quota))
	machines.Inject(cloudtest.Terminate, cloudtest.LostReply())
	machines.Inject(cloudtest.List, cloudtest.Refusal(cloud.Throttled))
	provider.Launch(t.Context(), []cloud.Request{{Host: "a"}, {Host: "b"}, {Host: "c"}})
	provider.Terminate(t.Context(), []cloud.Machine{{Host: "b"}})
	_, err := provider.List(t.Context())
	require.Error(t, err)
	assert.Subset(t, p.scrape(), series{
		`muster_provider_errors_total{kind="quota",pool="doomed"}`: 2, `muster_provider_errors_total{kind="unknown",pool="doomed"}`: 1,
		`muster_provider_errors_total{kind="throttled",pool="doomed"}`: 1, `muster_provider_errors_total{kind="quota",pool="kept"}`: 0,
	})

	newProcess(t, uri).write(func(tx *store.Tx) { tx.Pools.Delete("doomed") })
	assert.NotContains(t, p.text(), "doomed")
	assert.Contains(t, p.text(), "kept")
}

func TestJobsAreCountedWhileTheyWaitAndOnceTheyHaveRun(t *testing.T) {
	t.Parallel()
	p := newProcess(t, mongotest.URI(t))
	for _, pool := range []string{"good", "bad"} {
		require.NoError(t, p.launches.Ensure(t.Context(), queue.Header{Pool: pool}))
	}
	waiting := p.scrape()
	assert.Subset(t, waiting, series{`muster_jobs{state="pending",type="launch"}`: 2, `muster_jobs_stored`: 2, `muster_job_failures_total{type="launch"}`: 0})
	lag := waiting[`muster_oldest_pending_job_age_seconds{type="launch"}`]
	assert.Positive(t, lag)

	require.NoError(t, p.queue.Start(t.Context()))
	awaitRunning := func(n float64) {
		assert.Eventually(t, func() bool { return p.scrape()[`muster_jobs{state="running",type="launch"}`] == n }, 30*time.Second, 20*time.Millisecond)
	}
	awaitRunning(2)
	close(p.finish)
	awaitRunning(0)
	ran := p.scrape()
	assert.Subset(t, ran, series{
		`muster_job_attempts_total{type="launch"}`: 2, `muster_job_failures_total{type="launch"}`: 1, `muster_job_duration_seconds_count{type="launch"}`: 2,
		`muster_jobs{state="pending",type="launch"}`: 0, `muster_oldest_pending_job_age_seconds{type="launch"}`: 0,
	})
	assert.GreaterOrEqual(t, ran[`muster_job_lag_seconds_sum{type="launch"}`], lag)
}

func BenchmarkScrape(b *testing.B) {
	uri := mongotest.URI(b)
	fleettest.Populate(b, fleettest.Open(b, uri), fleettest.Shape{Pools: 100, Hosts: 10_000, Queued: 100_000})
	p := newProcess(b, uri)
	for b.Loop() {
		p.text()
	}
	found := p.scrape()
	require.Subset(b, found, series{`muster_tasks{pool="pool099",state="queued"}`: 1000})
	b.ReportMetric(float64(len(found)), "series")
}
