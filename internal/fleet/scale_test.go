package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func TestDispatchRacesDrawdown(t *testing.T) {
	p := start(t)
	dispatchers, retirers := []*process{p, p.another()}, []*process{p.another(), p.another()}
	for range 3 {
		agents := p.launch(10)
		tasks := p.submit("linux", make([]model.TaskSpec, 10)...)
		var race []func()
		for _, retirer := range retirers {
			retire := retirer.planDrawdown(0)
			race = append(race, func() { retire() })
		}
		// One assignment certainly falls between plan and write. The others may.
		require.Equal(t, 1, must(p.Dispatcher.Assign(p.ctx, []scheduler.Placement{{Task: tasks[0], Host: agents[0].id}})))
		for _, dispatcher := range dispatchers {
			race = append(race, func() { dispatcher.dispatch() })
		}
		together(race...)

		for _, h := range p.snapshot().Hosts {
			require.NotEqual(t, h.Busy(), h.State == model.HostDecommissioned, "%s is %s with work %v", h.ID, h.State, h.Work)
			require.LessOrEqual(t, len(h.Work), 1)
			must(p.Hosts.Act(p.ctx, admin, h.ID, model.ActionTerminate, true))
			require.Len(t, p.events(h.ID, "host.decommissioned"), 1)
		}
		for _, id := range tasks {
			require.LessOrEqual(t, len(must(p.Tasks.Cancel(p.ctx, admin, id)).Attempts), 1)
		}
		must(p.Machines.RecordGone(p.ctx, p.snapshot().Hosts))
	}
}

func TestStalePlansLose(t *testing.T) {
	p := start(t)
	a := p.launch(1)[0]
	a.poll()
	retire := p.planDrawdown(0)
	p.submitOne("linux")
	attempt := a.take()
	require.Equal(t, fleet.Applied{Conflicts: 1}, retire(), "the host has taken a task")
	a.exit(attempt, 0)
	require.Equal(t, fleet.Applied{Conflicts: 1}, retire(), "the host is idle again")

	retire = p.planDrawdown(0)
	must(p.Config.Apply(p.ctx, "root", withMinHosts(1), false))
	require.Empty(t, retire().Done, "the settings have changed")
	require.Empty(t, p.planDrawdown(0)().Done, "min_hosts holds")
	must(p.Config.Apply(p.ctx, "root", withMinHosts(0), false))

	retire = p.planDrawdown(0)
	require.NoError(t, p.Config.SetPaused(p.ctx, "root", true))
	require.Empty(t, retire().Done, "the fleet is paused")
	require.NoError(t, p.Config.SetPaused(p.ctx, "root", false))
	a.poll()
	require.Len(t, retire().Done, 1, "a heartbeat is no change")

	task := p.submitOne("linux")
	assert.Zero(t, must(p.Dispatcher.Assign(p.ctx, []scheduler.Placement{{Task: task, Host: a.id}})))
	p.expect(model.TaskQueued, task)
}

func TestTwoDrawdownsMeetOneCap(t *testing.T) {
	p := start(t)
	p.launch(10)
	first, second := p.planDrawdown(4), p.another().planDrawdown(4)
	together(func() { first() }, func() { second() })
	assert.Len(t, p.events("", "host.decommissioned"), 6)
	assert.Equal(t, 4, must(p.View.Pools.Get(p.ctx, "linux")).Hosts[model.HostRunning])
}

func TestMaxHostsHolds(t *testing.T) {
	p := start(t)
	other, s := p.another(), p.snapshot()
	together(func() { p.order(s, 7) }, func() { other.order(s, 7) })
	require.Len(t, p.snapshot().Hosts, 7, "one demand is met once")
	require.Len(t, p.order(p.snapshot(), 7), 3)

	failed := s.Hosts
	for _, h := range p.snapshot().Hosts[:2] {
		p.reconcile("linux", scheduler.ReconcilePlan{FailedBoot: p.verdict(h.ID)})
		failed = append(failed, h)
	}
	require.Empty(t, p.order(p.snapshot(), 7), "decommissioned hosts are still billed")
	must(p.Machines.RecordGone(p.ctx, failed))
	assert.Len(t, p.order(p.snapshot(), 7), 2)
}

func TestLaunchRecordsSurviveDisorder(t *testing.T) {
	p := start(t)
	intents := p.order(p.snapshot(), 2)
	early, throttled := intents[0].ID, intents[1].ID
	a := p.join(early)
	results := []cloud.Launched{{MachineID: "m-1"}, {Err: assert.AnError}}
	must(p.Machines.RecordLaunches(p.ctx, intents, results))
	assert.Equal(t, model.HostRunning, p.host(early).State, "its agent checked in before the launch returned")
	assert.Equal(t, model.HostIntent, p.host(throttled).State)

	lost := scheduler.ReconcilePlan{Lost: p.verdict(early)}
	a.lose()
	assert.Empty(t, must(p.Machines.RecordGone(p.ctx, intents[:1])).Done, "that answer was not about its machine")
	stale := []record.Host{p.host(early)}
	for range 2 {
		must(p.Machines.RecordGone(p.ctx, stale))
		must(p.Machines.RecordLaunches(p.ctx, intents, results))
		p.reconcile("linux", lost)
	}
	assert.Equal(t, model.HostTerminated, p.host(early).State)
	assert.Len(t, p.events(early, "host.terminated,host.decommissioned"), 2)
	assert.Equal(t, 1, must(p.DB.Pools.Get(p.ctx, "linux")).Billed)
	p.refused(fleet.Gone, errOf(p.Agents.Poll(p.ctx, early, protocol.Poll{})))
}

func TestBacklogIsDispatchedInPriorityOrder(t *testing.T) {
	p := start(t)
	const priorities, each, dispatchBatch = 20, 60, 250
	backlog := make([]model.TaskSpec, priorities*each)
	for i := range backlog {
		// Three lanes share each priority.
		backlog[i].Priority, backlog[i].Memory = i%priorities, model.Bytes(1+i%3)*model.MiB
	}
	tasks := p.submit("lab", backlog...)
	p.enrol("large", 630)
	require.Equal(t, dispatchBatch, p.dispatch())
	require.Equal(t, dispatchBatch, p.dispatch())
	require.Equal(t, 630-2*dispatchBatch, p.dispatch())
	var want, got []string
	for priority := priorities - 1; priority >= 0; priority-- {
		for i := priority; i < len(tasks); i += priorities {
			want = append(want, tasks[i])
		}
	}
	for _, a := range p.host("large").Work {
		got = append(got, a.Task)
	}
	assert.Equal(t, want[:630], got)
}
