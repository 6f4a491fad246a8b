package fleet_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/fleet/fleettest"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// meter follows a process's transactions.
type meter struct {
	mutex         sync.Mutex
	commits, most int
}

// measure fails the test if any transaction from now on changes more than 250 tasks or hosts, or makes more than 500
// changes of state: a new task may be blocked and then skipped.
func (p *process) measure() *meter {
	m, events := &meter{}, 0
	p.DB.Feeds.Changes.Subscribe(func(change store.Change) {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.commits, m.most, events = m.commits+1, max(m.most, len(change.Tasks)+len(change.Hosts)), 0
	})
	p.DB.Feeds.Events.Subscribe(func(model.Event) {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		events++
		m.most = max(m.most, events/2)
	})
	p.t.Cleanup(func() { assert.LessOrEqual(p.t, m.most, 250, "records in one transaction") })
	return m
}

func (m *meter) count() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.commits
}

// stoppingAfter returns a context that ends once the process has committed this many more transactions.
func (p *process) stoppingAfter(commits int64) context.Context {
	ctx, stop := context.WithCancel(p.ctx)
	p.t.Cleanup(stop)
	var seen atomic.Int64
	p.DB.Feeds.Changes.Subscribe(func(change store.Change) {
		if !change.Gap && seen.Add(1) == commits {
			stop()
		}
	})
	return ctx
}

func (p *process) count(state model.TaskState) int { return p.stored("tasks", bson.M{"state": state}) }

func (p *process) stored(collection string, filter bson.M) int {
	return int(must(p.DB.Database().Collection(collection).CountDocuments(p.ctx, filter)))
}

func (p *process) settle() { require.NoError(p.t, p.Tasks.SettleDeferred(p.ctx, p.DB.Clock().Now())) }

func (p *process) sound() {
	p.t.Helper()
	require.Empty(p.t, fleettest.Audit(p.t, p.DB).Breaches)
}

func (p *process) runDeferred() {
	ctx, stop := context.WithCancel(p.ctx)
	var running sync.WaitGroup
	running.Go(func() { p.Tasks.RunDeferred(ctx) })
	p.t.Cleanup(func() { stop(); running.Wait() })
}

func (p *process) await(state model.TaskState, count int) {
	require.Eventually(p.t, func() bool { return p.count(state) == count }, 2*time.Minute, 50*time.Millisecond)
}

// chain has each task depend on the one before it.
func chain(length int) []model.TaskSpec {
	tasks := make([]model.TaskSpec, length)
	for i := range tasks {
		if tasks[i].Name = strconv.Itoa(i); i > 0 {
			tasks[i].DependsOn = []string{tasks[i-1].Name}
		}
	}
	return tasks
}

func repeated(count int, name string, parents ...string) []model.TaskSpec {
	return slices.Repeat([]model.TaskSpec{{Name: name, DependsOn: parents}}, count)
}

func TestALongChainIsSkippedInStepsThatResume(t *testing.T) {
	p := start(t)
	const length = 2000
	m, a := p.measure(), p.launch(1)[0]
	tasks := chain(length)
	slices.Reverse(tasks) // so that reading ahead cannot go by ids
	ids := p.submit("linux", tasks...)
	slices.Reverse(ids)
	a.exit(a.take(), 1)
	p.expect(model.TaskFailed, ids[0])
	p.expect(model.TaskSkipped, ids[1])
	next := ids[p.count(model.TaskSkipped)+1]
	assert.Contains(t, must(p.View.Why.Explain(p.ctx, next)).Reasons[0].Text, "about to be skipped")

	before := m.count()
	require.Error(t, p.Tasks.SettleDeferred(p.stoppingAfter(5), time.Now()))
	assert.Greater(t, p.count(model.TaskSkipped), 80*(m.count()-before), "each step reads ahead")
	require.NotZero(t, p.count(model.TaskBlocked))
	p.sound()
	assert.Zero(t, p.dispatch())

	heir := p.another()
	heir.runDeferred()
	p.await(model.TaskSkipped, length-1)
	assert.Len(t, p.events("", "task.queued"), 1, "only the root was ever ready")
	p.sound()
}

func TestAWideFanIsReleasedInSteps(t *testing.T) {
	// No tick ever comes, so only the commit can wake the loop.
	p := startWithClock(t, clockwork.NewFakeClockAt(time.Now()))
	const width = 1200
	p.measure()
	a := p.launch(1)[0]
	p.runDeferred()
	ids := p.submit("linux", slices.Concat(repeated(1, "root"), repeated(width, "leaf", "root"), repeated(1, "join", "leaf"))...)
	root, leaves, join := ids[0], ids[1:width+1], ids[width+1]
	assert.Equal(t, leaves, p.task(root).Dependents)
	assert.Equal(t, leaves, p.task(join).DependsOn)
	assert.Equal(t, leaves[:fleet.EdgesListed], must(p.View.Tasks.List(p.ctx, model.Filter{Limit: 1})).Items[0].Dependents)

	a.exit(a.take(), 0)
	p.await(model.TaskQueued, width)
	a.exit(a.take(), 0)
	assert.Equal(t, leaves[1:], p.task(join).WaitingOn)
	listed := must(p.View.Tasks.List(p.ctx, model.Filter{Limit: 1, Newest: true})).Items[0]
	assert.Equal(t, leaves[:fleet.EdgesListed], listed.DependsOn)
	assert.Equal(t, leaves[1:fleet.EdgesListed+1], listed.WaitingOn)
	p.sound()
}

// succeed runs the tasks on the host, one after another.
func (a *agent) succeed(tasks []string) {
	for _, id := range tasks {
		a.place(id, a.id)
		a.exit(ref(id, len(a.task(id).Attempts)), 0)
	}
}

func TestATaskStartsOnlyAfterItsLastParent(t *testing.T) {
	p := start(t)
	const width = 300
	p.enrol("large", 100)
	ids := p.submit("lab", slices.Concat(repeated(width, "leaf"), repeated(1, "join", "leaf"))...)
	for p.count(model.TaskSucceeded) < width {
		p.expect(model.TaskBlocked, ids[width])
		must(fleettest.Work(p.ctx, p.Fleet))
		p.settle()
		p.sound()
	}
	assert.NotEqual(t, model.TaskBlocked, p.task(ids[width]).State)
	assert.Len(t, p.events(ids[width], "task.queued"), 1)
}

func TestAShortCascadeDoesNotWaitForALongOne(t *testing.T) {
	p := start(t)
	long := p.submit("linux", slices.Concat(repeated(1, "root"), repeated(1500, "leaf", "root"))...)
	short := p.submit("lab", chain(150)...)
	must(p.Tasks.Cancel(p.ctx, admin, long[0]))
	must(p.Tasks.Cancel(p.ctx, admin, short[0]))
	require.Error(t, p.Tasks.SettleDeferred(p.stoppingAfter(6), time.Now()))
	p.expect(model.TaskSkipped, short[149])
	p.expect(model.TaskBlocked, long[1500])

	must(p.DB.Prune(p.ctx, store.Cutoffs{Tasks: time.Now().Add(time.Hour)}, false))
	p.expect(model.TaskCancelled, long[0])
	p.settle()
	assert.Zero(t, p.count(model.TaskBlocked), "prune spares a task whose children have not been told")
	must(p.DB.Prune(p.ctx, store.Cutoffs{Tasks: time.Now().Add(time.Hour)}, false))
	assert.Zero(t, p.stored("tasks", bson.M{})+p.stored("edges", bson.M{}))
}

func TestALongGroupRestartsInSteps(t *testing.T) {
	p := start(t)
	const done = 210
	p.measure()
	agents, tasks := p.launch(2), p.submitGroup("linux", 1, 400, 1)
	agents[0].succeed(tasks[:done])
	agents[0].lose()
	require.NotZero(t, p.count(model.TaskSucceeded))
	p.sound()
	require.Error(t, p.Tasks.SettleDeferred(p.stoppingAfter(1), time.Now()))
	assert.Zero(t, p.dispatch(), "nothing starts before the first member")
	p.sound()

	p.another().settle()
	assert.Equal(t, len(tasks)-1, p.count(model.TaskBlocked))
	assert.Equal(t, tasks[done-1:done], p.task(tasks[done]).WaitingOn)
	require.Equal(t, ref(tasks[0], 2), agents[1].take())
	agents[1].exit(ref(tasks[0], 2), 0)
	p.expect(model.TaskQueued, tasks[1])
	p.sound()

	agents[1].lose()
	p.settle()
	assert.Equal(t, len(tasks)-2, p.count(model.TaskSkipped))
	p.sound()
}

func TestAGroupReleasesManyHostsInSteps(t *testing.T) {
	p := start(t)
	const hosts = 260
	var enrolling []func()
	for i := range hosts {
		enrolling = append(enrolling, func() { p.enrol(fmt.Sprint("m", i), 1) })
	}
	together(enrolling...)
	tasks := p.submitGroup("lab", 0, hosts+1, 0)
	for p.dispatch() > 0 { // a batch at a time, before any host is free again
	}
	for p.count(model.TaskSucceeded) < hosts {
		must(fleettest.Work(p.ctx, p.Fleet))
	}
	last := p.task(tasks[hosts])
	p.measure()
	(&agent{process: p, id: last.Host}).exit(ref(last.ID, 1), 0)
	p.sound()
	p.settle()
	assert.Len(t, p.events("", "host.group_leaving"), hosts)
	p.sound()
}

func TestWhyNamesWhereItLeftALongChain(t *testing.T) {
	p := start(t)
	ids := p.submit("lab", chain(120)...)
	reasons := must(p.View.Why.Explain(p.ctx, ids[119])).Reasons
	assert.Contains(t, reasons[len(reasons)-1].Text, "run muster why "+ids[18])
	reasons = must(p.View.Why.Explain(p.ctx, ids[18])).Reasons
	assert.Contains(t, reasons[len(reasons)-1].Text, "At the head of the chain, "+ids[0])
}
