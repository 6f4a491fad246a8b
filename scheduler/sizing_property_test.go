package scheduler_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func drawOne[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawUpTo(t *rapid.T, label string, most int) int { return rapid.IntRange(0, most).Draw(t, label) }

func drawRarely(t *rapid.T, label string) bool { return drawUpTo(t, label, 7) == 7 }

func drawAge(t *rapid.T, label string) time.Duration {
	return drawOne(t, label, 0, 5*time.Second, 2*time.Minute, 15*time.Minute, 3*time.Hour)
}

func drawFleet(t *rapid.T) *fleet {
	f := newFleet()
	drawPoolSettings(t, f)
	for range drawUpTo(t, "hosts", 8) {
		host := f.AddIdle(drawAge(t, "idle"))
		host.Capacity, host.TasksRun = drawOne(t, "size", f.Pool.Sizes...).Resources, drawUpTo(t, "tasks run", 1)
		if drawRarely(t, "unlabelled") {
			host.Labels = nil
		}
		if drawRarely(t, "not running") {
			host.State = drawOne(t, "state", model.HostIntent, model.HostBooting, model.HostDecommissioned)
		}
	}
	drawQueue(t, f, 2)
	f.start()
	drawQueue(t, f, 5)
	f.recountGroups()
	f.Now = f.Now.Add(drawAge(t, "wait"))
	return f
}

func drawPoolSettings(t *rapid.T, f *fleet) {
	pool := &f.Pool
	others := []model.Size{
		{Name: "large", Resources: cores(4), Price: 0.17},
		{Name: "roomy", Resources: model.Resources{CPUs: 2 * model.Core, Memory: 16 * model.GiB}, Price: 0.1},
		{Name: "gpu", Resources: withGPUs(cores(2), 2)},
	}
	pool.Sizes = append(pool.Sizes, rapid.Permutation(others).Draw(t, "sizes")[:drawUpTo(t, "other sizes", 3)]...)
	pool.Labels = model.Labels{"os": "linux"}
	pool.Policy = drawOne(t, "policy", model.PolicyReactive, model.PolicyUtilization)
	pool.MaxHosts = drawOne(t, "max_hosts", 1, 3, 6, 40)
	pool.MinHosts, pool.Spare = drawUpTo(t, "min_hosts", min(pool.MaxHosts, 6)), drawUpTo(t, "spare", 5)
	pool.IdleTimeout, pool.HourlyBilling = model.Duration(drawAge(t, "idle_timeout")), drawRarely(t, "hourly_billing")
	pool.Utilization.RoundUp, pool.Utilization.Feedback = drawRarely(t, "round_up"), drawRarely(t, "feedback")
	f.Groups["pair"], f.Groups["single"] = scheduler.Group{MaxHosts: 2}, scheduler.Group{MaxHosts: 1, LastSucceeded: true}
	f.Groups["wide"] = scheduler.Group{}
}

func drawQueue(t *rapid.T, f *fleet, batches int) {
	for range drawUpTo(t, "batches", batches) {
		f.Enqueue(1+drawUpTo(t, "tasks", 5), scheduler.Task{
			Name: f.Taking(drawAge(t, "estimate"), 0),
			Shape: record.Shape{Group: drawOne(t, "group", "", "", "", "pair", "single", "wide"), Priority: drawUpTo(t, "priority", 1), Selector: drawOne(t, "selector", nil, nil, nil, f.Pool.Labels, model.Labels{"os": "bsd"}), Resources: drawOne(t, "resources", cores(1), cores(2), cores(3), withGPUs(cores(1), 1),
				model.Resources{CPUs: model.Core / 2}, model.Resources{CPUs: model.Core, Memory: 6 * model.GiB})},
		})
	}
}

func drawAdminMarks(t *rapid.T, f *fleet) {
	for i := range f.Hosts {
		host := &f.Hosts[i]
		host.Kept, host.Cordoned, host.Draining = drawRarely(t, "kept"), drawRarely(t, "cordoned"), drawRarely(t, "draining")
	}
}

func (f *fleet) orderable(task scheduler.Task) bool {
	return f.Pool.Labels.Match(task.Selector) &&
		slices.ContainsFunc(f.Pool.Sizes, func(size model.Size) bool { return size.Holds(task.Resources) })
}

func TestOrdersStayWithinLimitsAndAreNotRepeated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFleet(t)
		drawAdminMarks(t, f)
		plan := scheduler.Allocate(f.Snapshot)
		require.LessOrEqual(t, hostsOrdered(plan), max(f.Pool.MaxHosts-len(f.Hosts), 0))
		require.True(t, plan.Next.IsZero() || plan.Next.After(f.Now))

		f.launch(plan)
		require.True(t, f.up() >= f.Pool.MinHosts || len(f.Hosts) >= f.Pool.MaxHosts)
		slices.Reverse(f.Hosts)
		require.Empty(t, scheduler.Allocate(f.Snapshot).Launch)
	})
}

func TestDrawdownKeepsWorkAndTheMinimum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFleet(t)
		drawAdminMarks(t, f)
		limit := scheduler.Cap{Hosts: drawUpTo(t, "cap", 4), IdleFor: drawAge(t, "idle for")}
		plan := scheduler.Drawdown(f.Snapshot, limit)
		require.Len(t, slices.Concat(plan.Retire, plan.Drained, plan.Spared), f.up())
		require.True(t, plan.Budget == 0 || f.up()-len(plan.Drained)-plan.Budget == max(limit.Hosts, f.Pool.MinHosts))
		for _, verdict := range slices.Concat(plan.Retire, plan.Drained) {
			host := f.host(verdict.Host)
			require.False(t, host.Busy())
			require.True(t, host.Draining || !host.Kept && !host.Cordoned)
		}
		for _, verdict := range plan.Retire {
			require.GreaterOrEqual(t, f.Now.Sub(f.host(verdict.Host).IdleSince), limit.IdleFor)
		}
		for _, verdict := range plan.Drained {
			require.True(t, f.host(verdict.Host).Draining || len(f.Queue) > 0)
		}
	})
}

func TestAPolicyRetiresNothingThatItWouldOrderAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFleet(t)
		f.Pool.MaxHosts = 1000
		for i := range f.Hosts {
			f.Hosts[i].Groups = nil // retiring a group's host rightly lets the group have another
		}
		f.recountGroups()
		up := f.up()
		plan := f.resize()
		require.GreaterOrEqual(t, f.up(), f.Pool.MinHosts)
		if len(plan.Launch) == 0 {
			require.Equal(t, plan.Drawdown != nil, f.up() < up)
		}
		require.Empty(t, f.resize().Launch)
	})
}

func TestPlanningLeavesTheSnapshotAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFleet(t)
		before, err := json.Marshal(f.Snapshot)
		require.NoError(t, err)
		require.Equal(t, scheduler.Allocate(f.Snapshot), scheduler.Allocate(f.Snapshot))
		scheduler.Drawdown(f.Snapshot, scheduler.Cap{})
		scheduler.Reconcile(scheduler.ReconcileInput{Now: f.Now, Pool: f.Pool, Hosts: f.Hosts, Listed: true, ListedAt: f.Now})
		after, err := json.Marshal(f.Snapshot)
		require.NoError(t, err)
		require.Equal(t, string(before), string(after))
	})
}

func TestEveryTaskThatFitsASizeRunsAndThePoolSettles(t *testing.T) {
	const round, patience = time.Minute, 400
	rapid.Check(t, func(t *rapid.T) {
		f := drawFleet(t)
		step := func() scheduler.Allocation {
			plan := f.resize()
			f.terminate()
			f.boot()
			f.start()
			f.finishAll()
			next := scheduler.Allocate(f.Snapshot).Next
			if next.IsZero() {
				next = f.Now.Add(round)
			}
			f.Now = next
			return plan
		}
		for i := 0; slices.ContainsFunc(f.Queue, f.orderable); i++ {
			require.Less(t, i, patience, "tasks still wait: %v", scheduler.Allocate(f.Snapshot))
			step()
		}
		for range 60 {
			step()
		}
		plan := step()
		require.Empty(t, plan.Launch)
		require.Nil(t, plan.Drawdown)
		require.LessOrEqual(t, f.up(), max(f.Pool.MinHosts, f.Pool.Spare))
	})
}
