package fleet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/fleet/fleettest"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

func (p *process) limitQueued(limit int) {
	must(p.Config.Apply(p.ctx, admin, &model.Config{Users: []model.Share{{Name: admin, Weight: 1, MaxQueued: limit}}}, false))
}

func TestAPublishedSubmissionIsFinishedByAnotherProcess(t *testing.T) {
	p := start(t)
	p.measure()
	p.limitQueued(1000)
	sub := batch("lab", chain(1000)...)
	sub.Groups = []model.GroupSpec{{Name: "all"}}
	for i := range sub.Tasks {
		sub.Tasks[i].Group = "all"
	}
	ids := must(p.Tasks.Submit(p.stoppingAfter(2), sub)).Tasks
	written := p.stored("tasks", bson.M{})
	require.Less(t, written, len(ids))
	p.sound()
	p.refused(fleet.OverLimit, errOf(p.Tasks.Submit(p.ctx, batch("linux", model.TaskSpec{}))))

	// With every task that exists ended, only the chunks hold the pool.
	var cancels []func()
	for _, id := range ids[:written] {
		cancels = append(cancels, func() { must(p.Tasks.Cancel(p.ctx, admin, id)) })
	}
	for i := 0; i < written; i += 100 {
		together(cancels[i:min(i+100, written)]...)
	}
	require.NoError(t, p.Pools.Delete(p.ctx, admin, "lab"))
	require.False(t, must(p.Pools.RemoveIfDrained(p.ctx, "lab", nil)))

	p.another().runDeferred()
	p.await(model.TaskSkipped, len(ids)-written)
	require.Eventually(t, func() bool { return p.stored("staged", bson.M{})+p.stored("staged_chunks", bson.M{}) == 0 }, time.Minute, 50*time.Millisecond)
	p.sound()
	assert.True(t, must(p.Pools.RemoveIfDrained(p.ctx, "lab", nil)))
}

func TestALargeSubmissionIsStoredOnceOrNotAtAll(t *testing.T) {
	p := start(t)
	other := p.another()
	send := func(p *process, key string) (model.Receipt, error) {
		sub := batch("linux", chain(400)...)
		sub.IdempotencyKey = key
		return p.Tasks.Submit(p.ctx, sub)
	}
	bad := append(chain(400), model.TaskSpec{Resources: slots(2)})
	require.ErrorContains(t, errOf(p.Tasks.Submit(p.ctx, batch("linux", bad...))), "fits no size")
	require.Zero(t, p.stored("tasks", bson.M{})+p.stored("staged_chunks", bson.M{}))

	var first, second model.Receipt
	whole := func(r model.Receipt) model.Receipt {
		assert.Equal(t, r.Tasks[398:399], p.task(r.Tasks[399]).WaitingOn)
		return r
	}
	together(func() { first = whole(must(send(p, "same"))) }, func() { second = whole(must(send(other, "same"))) })
	assert.Equal(t, first.Tasks, second.Tasks)
	assert.NotEqual(t, first.Repeated, second.Repeated)

	p.limitQueued(1000)
	var errs [2]error
	together(func() { errs[0] = errOf(send(p, "a")) }, func() { errs[1] = errOf(send(p, "b")) })
	assert.NotEqual(t, errs[0] == nil, errs[1] == nil, "%v", errs)
	assert.Equal(t, 800, p.stored("tasks", bson.M{}))
	p.sound()
	require.NoError(t, p.Tasks.ResumeSubmissions(p.ctx, time.Now()))
	assert.Zero(t, p.stored("staged_chunks", bson.M{}))
}

func TestBulkyTasksAreStoredInSteps(t *testing.T) {
	p := start(t)
	m, tasks := p.measure(), make([]model.TaskSpec, 40)
	for i := range tasks {
		tasks[i].Env = map[string]string{"DATA": strings.Repeat("x", 100<<10)}
	}
	p.expect(model.TaskQueued, p.submit("linux", tasks...)...)
	assert.GreaterOrEqual(t, m.count(), 4)
}

func TestOnlyUnpublishedChunksAreSwept(t *testing.T) {
	clock := clockwork.NewFakeClockAt(time.Now())
	p := startWithClock(t, clock)
	require.NoError(t, p.DB.Tasks.Stage(p.ctx, store.NewIDs(clock).New(store.StagedID), make([]store.Chunk, 5)))
	must(p.Tasks.Submit(p.stoppingAfter(1), batch("linux", make([]model.TaskSpec, 600)...)))
	must(p.DB.Prune(p.ctx, store.Cutoffs{}, false))
	require.Equal(t, 8, p.stored("staged_chunks", bson.M{}))
	clock.Advance(2 * time.Hour)
	must(p.DB.Prune(p.ctx, store.Cutoffs{}, false))
	require.Equal(t, 3, p.stored("staged_chunks", bson.M{}))
	require.NoError(t, p.Tasks.ResumeSubmissions(p.ctx, clock.Now()))
	assert.Equal(t, 600, p.count(model.TaskQueued))
}

func TestRefusedSubmissionsDoNotRepeatTheirBatch(t *testing.T) {
	p := start(t)
	p.limitQueued(1)
	p.submitOne("linux")
	must(p.Settings.Get(p.ctx))
	queued := func(writes int) {
		require.Eventually(t, func() bool { return p.DB.WriteBacklog().Writes == writes }, time.Minute, time.Millisecond)
	}
	// One write holds the writer while the batch gathers behind a witness, which counts the passes.
	holding, release, passes := make(chan struct{}), make(chan struct{}), 0
	actions := []func(){
		func() {
			assert.NoError(t, p.Write(p.ctx, store.Reads{}, func(fleet.Tx) error { close(holding); <-release; return nil }))
		},
		func() {
			<-holding
			assert.NoError(t, p.Write(p.ctx, store.Reads{}, func(fleet.Tx) error { passes++; return nil }))
		},
	}
	gathered := make(chan struct{})
	for i := range 200 {
		actions = append(actions, func() {
			<-gathered
			sub := batch("linux", model.TaskSpec{})
			if i%4 == 0 {
				sub.User, sub.Pool = "ann", "nowhere"
			}
			assert.Error(t, errOf(p.Tasks.Submit(p.ctx, sub)))
		})
	}
	together(append(actions, func() { queued(2); close(gathered); queued(202); close(release) })...)
	assert.Equal(t, 1, passes)
}

func BenchmarkSubmit(b *testing.B) {
	for name, tasks := range map[string][]model.TaskSpec{"3000 plain": repeated(3000, "plain"), "3000 in a chain": chain(3000)} {
		b.Run(name, func(b *testing.B) {
			f := fleettest.Open(b, mongotest.URI(b))
			must(f.Config.Apply(b.Context(), admin, &model.Config{Pools: []model.Pool{linux()}}, false))
			for b.Loop() {
				must(f.Tasks.Submit(b.Context(), batch("linux", tasks...)))
			}
		})
	}
}
