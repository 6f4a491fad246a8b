package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

func TestGroupLimitHoldsAcrossProcesses(t *testing.T) {
	p := start(t)
	other := p.another()
	agents, tasks := p.launch(6), p.submitGroup("linux", 2, 6, 0)
	var race []func()
	for i, a := range agents {
		race = append(race, func() { []*process{p, other}[i%2].place(tasks[i], a.id) })
	}
	together(append(race, func() { p.dispatch() }, func() { other.dispatch() })...)
	assert.Equal(t, 2, must(p.View.Pools.Get(p.ctx, "linux")).Tasks[model.TaskAssigned])
	assert.Len(t, p.events("", "host.group_entered"), 2)
}

func TestTeardownFollowsTheLastMember(t *testing.T) {
	p := start(t)
	a, tasks := p.launch(1)[0], p.submitGroup("linux", 1, 4, 0)
	a.exit(a.take(), 0)
	require.Empty(t, a.poll().Leave)
	require.Empty(t, p.planDrawdown(0)().Done, "the host is between two members")
	a.exit(a.take(), 1)
	p.expect(model.TaskSkipped, tasks[2:]...)

	group := p.task(tasks[0]).Group
	require.Equal(t, []protocol.Leave{{Group: group}}, a.poll().Leave)
	require.Empty(t, p.planDrawdown(0)().Done, "the host is tearing down")
	must(p.Agents.Report(p.ctx, a.id, protocol.Report{Left: []protocol.Left{{Group: group}}}))
	assert.Empty(t, a.poll().Leave)
	assert.Len(t, p.planDrawdown(0)().Done, 1)
}

func TestSingleHostGroupRestartsUntilNoRetryIsLeft(t *testing.T) {
	p := start(t)
	agents, tasks := p.launch(2), p.submitGroup("linux", 1, 3, 1)
	p.place(tasks[0], agents[0].id)
	agents[0].exit(ref(tasks[0], 1), 0)
	agents[0].take()
	agents[0].lose()
	p.expect(model.TaskBlocked, tasks[1:]...)

	require.Equal(t, ref(tasks[0], 2), agents[1].take())
	agents[1].exit(ref(tasks[0], 2), 0)
	agents[1].lose()
	p.expect(model.TaskFailed, tasks[1])
	p.expect(model.TaskSkipped, tasks[2])
	assert.Contains(t, p.task(tasks[1]).Reason, "no retry left")
	assert.Zero(t, must(p.DB.Groups.GetAll(p.ctx, []string{p.task(tasks[0]).Group}))[0].Unfinished)
}

func TestSingleHostGroupRestartsWhenItsAgentForgetsIt(t *testing.T) {
	p := start(t)
	a, tasks := p.enrol("bench", 1), p.submitGroup("lab", 1, 2, 1)
	a.exit(a.take(), 0)
	must(p.Agents.Poll(p.ctx, a.id, protocol.Poll{NoWait: true, BootID: "rebooted", Groups: []string{p.task(tasks[0]).Group}}))
	p.expect(model.TaskSucceeded, tasks[0])

	a.boot = "wiped"
	a.poll()
	p.expect(model.TaskQueued, tasks[0])
	p.expect(model.TaskBlocked, tasks[1])
}
