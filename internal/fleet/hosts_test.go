package fleet_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

func TestAdminActions(t *testing.T) {
	p := start(t)
	a := p.launch(1)[0]
	act := func(action model.HostAction) error { return errOf(p.Hosts.Act(p.ctx, admin, a.id, action, false)) }
	require.NoError(t, act(model.ActionKeep))
	require.Empty(t, p.planDrawdown(0)().Done)

	require.NoError(t, act(model.ActionCordon))
	task := p.submitOne("linux")
	p.place(task, a.id)
	p.expect(model.TaskQueued, task)
	require.NoError(t, act(model.ActionUncordon))
	attempt := a.take()

	p.refused(fleet.Conflict, act(model.ActionTerminate))
	require.NoError(t, act(model.ActionDrain))
	require.Empty(t, p.planDrawdown(5)().Done)
	a.exit(attempt, 0)
	assert.Len(t, p.planDrawdown(5)().Done, 1)
	p.refused(fleet.Conflict, act(model.ActionUncordon))
}

func TestRelabellingWakesDispatchElsewhere(t *testing.T) {
	p := start(t)
	a, other, labels := p.enrol("bench", 1), p.another(), model.Labels{"os": "linux"}
	task := p.submit("lab", model.TaskSpec{Selector: labels})[0]
	require.Zero(t, p.dispatch())
	p.refused(fleet.Invalid, errOf(p.Hosts.Update(p.ctx, admin, "bench", model.HostUpdate{Pools: []string{"linux"}})))

	running, stop := context.WithCancel(p.ctx)
	together(func() { other.Dispatcher.Run(running) }, func() {
		defer stop()
		must(p.Hosts.Update(p.ctx, admin, "bench", model.HostUpdate{Labels: labels}))
		assert.Len(t, must(p.Agents.Poll(p.ctx, a.id, protocol.Poll{BootID: a.boot})).Start, 1)
	})
	p.expect(model.TaskAssigned, task)
}

func TestRepeatedLaunchAsksForTheSameMachine(t *testing.T) {
	p := start(t)
	pool, intents := linux(), p.order(p.snapshot(), 2)
	p.refused(fleet.TryLater, errOf(p.Machines.LaunchRequests(p.ctx, &pool, intents)))
	require.NoError(t, p.Heartbeats.Flush(p.ctx, &store.Server{ID: "only", URL: "http://127.0.0.1:1"}))
	// Heartbeats do not wait for a majority, and this write does.
	p.submitOne("linux")

	requests := must(p.Machines.LaunchRequests(p.ctx, &pool, intents))
	assert.Equal(t, requests, must(p.another().Machines.LaunchRequests(p.ctx, &pool, intents)))
	for i, request := range requests {
		assert.Equal(t, auth.Launched{Pool: "linux", Host: intents[i].ID}, must(p.Tokens.Authenticate(p.ctx, request.Agent.Credential)))
	}
}
