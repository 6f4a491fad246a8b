package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/scheduler/internal/pooltest"
)

func TestDrawdownRetires(t *testing.T) {
	usedAndUnused := func(f *fleet) {
		f.Pool.IdleTimeout = model.Duration(90 * time.Second)
		f.AddIdle(6 * time.Second).TasksRun = 1
		f.AddIdle(time.Hour)
	}
	threeIdle := func(f *fleet) {
		f.AddIdle(2 * time.Hour)
		f.AddIdle(time.Hour)
		f.AddIdle(3 * time.Hour)
	}
	for name, c := range map[string]struct {
		setUp   func(*fleet)
		limit   int
		retired []string
	}{
		"longest idle first": {func(f *fleet) { threeIdle(f); f.AddBusy("", 0); f.AddBusy("", 0) }, 3, []string{"h3", "h1"}},
		"in and between a single-host group's tasks": {func(f *fleet) {
			f.AddBusy("", 0).Groups = []model.HostGroup{{ID: "a", SingleHost: true}}
			f.AddIdle(30 * time.Minute).Groups = []model.HostGroup{{ID: "b", SingleHost: true}}
			f.Groups["a"] = scheduler.Group{MaxHosts: 1, Hosts: 1, Unfinished: 2}
			f.Groups["b"] = scheduler.Group{MaxHosts: 1, Hosts: 1, Unfinished: 1, LastSucceeded: true}
		}, 0, nil},
		"an overdue teardown": {func(f *fleet) {
			f.AddIdle(time.Hour).Groups = []model.HostGroup{{ID: "g", LeavingAt: f.Now}}
			f.AddIdle(time.Hour).Groups = []model.HostGroup{{ID: "g", LeavingAt: f.Ago(30 * time.Minute)}}
		}, 0, []string{"h2"}},
		"a task is ready": {func(f *fleet) { usedAndUnused(f); f.Enqueue(1, scheduler.Task{}) }, 0, []string{"h2"}},
		"the task is blocked": {func(f *fleet) {
			usedAndUnused(f)
			f.Groups["g"] = scheduler.Group{MaxHosts: 1, Hosts: 1, Unfinished: 2}
			f.Enqueue(1, scheduler.Task{Shape: record.Shape{Group: "g"}})
		}, 0, []string{"h2", "h1"}},
		"there is no task": {usedAndUnused, 0, []string{"h2", "h1"}},

		"hosts that have gone count":   {func(f *fleet) { threeIdle(f); f.Hosts[2].State = model.HostDecommissioned }, 2, nil},
		"min_hosts outweighs the cap":  {func(f *fleet) { threeIdle(f); f.Pool.MinHosts = 2 }, 0, []string{"h3"}},
		"a drained host meets the cap": {func(f *fleet) { threeIdle(f); f.Hosts[1].Draining = true }, 2, []string{"h2"}},
		"a drain outweighs everything": {func(f *fleet) {
			f.Pool.MinHosts, f.Pool.HourlyBilling = 1, true
			host := f.AddIdle(0)
			host.Draining, host.Cordoned, host.Kept = true, true, true
		}, 5, []string{"h1"}},
		"a needed host goes last": {func(f *fleet) {
			threeIdle(f)
			f.Hosts[2].Capacity = cores(4)
			f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(4)}})
		}, 0, []string{"h1", "h2", "h3"}},
		"a deleting pool does not wait": {func(f *fleet) {
			f.Deleting, f.Pool.MinHosts, f.Pool.HourlyBilling = true, 1, true
			f.AddIdle(0)
		}, 0, []string{"h1"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet()
			c.setUp(f)
			assert.Equal(t, c.retired, hostsNamed(retiredBy(scheduler.Drawdown(f.Snapshot, scheduler.Cap{Hosts: c.limit}))))
		})
	}
}

func TestASecondDrawdownCountsAfresh(t *testing.T) {
	f := newFleet()
	for range 10 {
		f.AddIdle(time.Hour)
	}
	first := scheduler.Drawdown(f.Snapshot, scheduler.Cap{Hosts: 4})
	require.Equal(t, 6, first.Budget)
	require.Len(t, first.Retire, 10, "an applier whose write loses needs the next host")
	for _, verdict := range first.Retire[:2] {
		assert.Equal(t, f.host(verdict.Host).Revision, verdict.Revision)
		f.host(verdict.Host).State = model.HostDecommissioned
	}
	assert.Len(t, retiredBy(f.drawDown(scheduler.Cap{Hosts: 4})), 4)
	assert.Equal(t, 4, f.up())
}

func TestDrawdownSpares(t *testing.T) {
	const tick, forever = time.Millisecond, 0
	inGroup := func(entered model.HostGroup, group scheduler.Group) func(*fleet, *record.Host) {
		return func(f *fleet, h *record.Host) { h.Groups, f.Groups[entered.ID] = []model.HostGroup{entered}, group }
	}
	leaving := inGroup(model.HostGroup{ID: "g", LeavingAt: pooltest.Epoch}, scheduler.Group{Unfinished: 1})
	single := model.HostGroup{ID: "g", SingleHost: true}
	for name, c := range map[string]struct {
		setUp  func(*fleet, *record.Host)
		limit  scheduler.Cap
		reason string
		lasts  time.Duration
	}{
		"busy":     {setUp: func(_ *fleet, h *record.Host) { h.Work, h.Draining = []record.Assignment{{}}, true }, reason: "has work", lasts: forever},
		"physical": {setUp: func(_ *fleet, h *record.Host) { h.Physical, h.Draining = true, true }, reason: "physical", lasts: forever},
		"kept":     {setUp: func(_ *fleet, h *record.Host) { h.Kept = true }, reason: "kept", lasts: forever},
		"cordoned": {setUp: func(_ *fleet, h *record.Host) { h.Cordoned = true }, reason: "cordoned", lasts: forever},
		"needed for a task": {setUp: func(f *fleet, _ *record.Host) { f.Enqueue(1, scheduler.Task{}) },
			limit: scheduler.Cap{KeepNeeded: true}, reason: "waiting task", lasts: forever},
		"needed as a spare": {setUp: func(f *fleet, _ *record.Host) { f.Pool.Spare = 1 },
			limit: scheduler.Cap{KeepNeeded: true}, reason: "spare slots", lasts: forever},
		"booting": {setUp: func(_ *fleet, h *record.Host) {
			h.State, h.JoinedAt, h.IdleSince = model.HostBooting, time.Time{}, time.Time{}
		}, reason: "first contact", lasts: 10*time.Minute + tick},
		"paid for": {setUp: func(f *fleet, h *record.Host) { f.Pool.HourlyBilling, h.LaunchedAt = true, f.Ago(140*time.Minute) },
			reason: "hourly_billing", lasts: 35 * time.Minute},
		"tearing down": {setUp: leaving, reason: "tearing down", lasts: 4*time.Minute + tick},
		"tearing down while drained": {setUp: func(f *fleet, h *record.Host) { leaving(f, h); h.Draining = true },
			reason: "tearing down", lasts: 4*time.Minute + tick},
		"single-host group": {setUp: inGroup(single, scheduler.Group{Unfinished: 1, LastSucceeded: true}),
			reason: "single-host group", lasts: time.Hour + tick},
		"single-host group that failed": {setUp: inGroup(single, scheduler.Group{Unfinished: 1}),
			reason: "unfinished group", lasts: 10*time.Minute + tick},
		"finished group": {setUp: inGroup(single, scheduler.Group{LastSucceeded: true}), reason: "min_idle", lasts: 5*time.Second + tick},
		"ready work": {setUp: func(f *fleet, h *record.Host) { h.TasksRun = 1; f.Enqueue(1, scheduler.Task{}) },
			reason: "work that is ready", lasts: 2*time.Minute + tick},
		"the cap's idle time": {setUp: func(*fleet, *record.Host) {}, limit: scheduler.Cap{IdleFor: time.Minute},
			reason: "idle_timeout", lasts: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet()
			c.setUp(f, f.AddIdle(0))
			after := func(d time.Duration) scheduler.DrawdownPlan {
				f.Now = pooltest.Epoch.Add(d)
				return scheduler.Drawdown(f.Snapshot, c.limit)
			}
			plan := after(0)
			require.Len(t, plan.Spared, 1)
			assert.Contains(t, plan.Spared[0].Reason, c.reason)
			if c.lasts == forever {
				assert.Zero(t, plan.Next)
				assert.Empty(t, retiredBy(after(1000*time.Hour)))
				return
			}
			assert.Equal(t, pooltest.Epoch.Add(c.lasts), plan.Next)
			assert.Empty(t, retiredBy(after(c.lasts-tick)))
			assert.Len(t, retiredBy(after(c.lasts)), 1)
		})
	}
}
