package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

func TestSubmitIsWholeOrNothing(t *testing.T) {
	p := start(t)
	for message, bad := range map[string]model.TaskSpec{
		"fits no size":     {Resources: slots(2)},
		"there is no pool": {Pool: "linus"},
		"there is no task": {DependsOn: []string{"t-0000000000000000"}},
		"it selects":       {Selector: model.Labels{"os": "plan9"}},
	} {
		assert.ErrorContains(t, errOf(p.Tasks.Submit(p.ctx, batch("linux", model.TaskSpec{}, bad))), message)
	}
	require.Empty(t, must(p.View.Tasks.List(p.ctx, model.Filter{})).Items)
	require.Empty(t, p.events("", "task.queued"))

	large := p.submit("lab", model.TaskSpec{Resources: slots(2)})[0]
	assert.Contains(t, p.task(large).Reason, "no machine has enrolled")
	p.enrol("small", 1)
	assert.Contains(t, p.task(large).Reason, "large enough")
	assert.Equal(t, ref(large, 1), p.enrol("large", 2).take())
}

func TestIdempotencyKey(t *testing.T) {
	p := start(t)
	other := p.another()
	send := func(p *process, user, name string) (model.Receipt, error) {
		sub := batch("linux", model.TaskSpec{Name: name})
		sub.User, sub.IdempotencyKey = user, "build-7"
		return p.Tasks.Submit(p.ctx, sub)
	}
	var first, second model.Receipt
	together(func() { first = must(send(p, admin, "a")) }, func() { second = must(send(other, admin, "a")) })
	assert.Equal(t, first.Tasks, second.Tasks)
	assert.NotEqual(t, first.Repeated, second.Repeated)
	p.refused(fleet.Conflict, errOf(send(p, admin, "b")))
	assert.False(t, must(send(p, "ann", "b")).Repeated, "keys are each user's own")
	assert.Len(t, p.snapshot().Queue, 2)
}

func TestDependencies(t *testing.T) {
	p := start(t)
	after := func(name string, parents ...string) model.TaskSpec {
		return model.TaskSpec{Name: name, DependsOn: parents}
	}
	a := p.launch(1)[0]
	first := p.submit("linux", after("build"), after("test", "build"))
	later := p.submit("linux", after("pack", first...), after("ship", "pack"))
	assert.Len(t, p.snapshot().Queue, 1, "blocked tasks are no demand")

	a.exit(a.take(), 0)
	p.expect(model.TaskBlocked, later...)
	a.exit(a.take(), 3)
	p.expect(model.TaskFailed, first[1])
	p.expect(model.TaskSkipped, later...)
	p.expect(model.TaskSkipped, p.submit("linux", after("late", first[1]), after("later", "late"))...)
	p.expect(model.TaskQueued, p.submit("linux", after("free", first[0]))...)
}
