package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/scheduler/internal/pooltest"
)

// audit builds a ReconcileInput. It starts with a service that has long been up, and a complete, empty listing.
type audit struct{ scheduler.ReconcileInput }

func newAudit() *audit {
	now := pooltest.Epoch
	return &audit{scheduler.ReconcileInput{
		Now: now, Pool: newFleet().Pool, ServiceUpSince: now.Add(-24 * time.Hour), ServiceSeen: now, Listed: true, ListedAt: now,
	}}
}

func (a *audit) Ago(d time.Duration) time.Time { return a.Now.Add(-d) }

// add records a host that has said nothing since it was made, and lists its machine.
func (a *audit) add(state model.HostState, age time.Duration) *record.Host {
	id := fmt.Sprint("h", len(a.Hosts)+1)
	a.Hosts = append(a.Hosts, record.Host{ID: id, Pool: a.Pool.Name, State: state, MachineID: "m-" + id, CreatedAt: a.Ago(age)})
	a.Machines = append(a.Machines, scheduler.Machine{ID: "m-" + id, Host: id})
	return &a.Hosts[len(a.Hosts)-1]
}

func (a *audit) addMany(n int, state model.HostState, age time.Duration) {
	for range n {
		a.add(state, age)
	}
}

// unlist leaves the host's machine out of this listing, and out of those since the given time.
func (a *audit) unlist(host *record.Host, since time.Duration) *record.Host {
	a.Machines = a.Machines[:len(a.Machines)-1]
	if since > 0 {
		host.MissingSince = a.Ago(since)
	}
	return host
}

func reconcileActions(plan scheduler.ReconcilePlan) []string {
	var actions []string
	for kind, verdicts := range map[string][]scheduler.Verdict{
		"lost": plan.Lost, "failed": plan.FailedBoot, "missing": plan.Missing, "found": plan.Found, "reap": plan.Reap,
	} {
		for _, verdict := range verdicts {
			actions = append(actions, kind+" "+verdict.Host)
		}
	}
	for _, machine := range plan.Unrecorded {
		actions = append(actions, "record "+machine.ID)
	}
	return actions
}

func TestReconcile(t *testing.T) {
	const running, booting, intent, orphan = model.HostRunning, model.HostBooting, model.HostIntent, model.HostOrphan
	const minute, hour = time.Minute, time.Hour
	overdue := func(a *audit) { a.add(running, hour); a.add(booting, hour); a.add(orphan, hour) }
	for name, c := range map[string]struct {
		setUp   func(*audit)
		actions []string
	}{
		"past every limit": {overdue, []string{"lost h1", "failed h2", "reap h3"}},
		"at every limit": {func(a *audit) {
			a.add(running, hour).LastSeen = a.Ago(minute)
			a.add(booting, 10*minute)
			a.add(orphan, 5*minute)
		}, nil},
		"the service has just come back": {func(a *audit) { overdue(a); a.ServiceUpSince = a.Ago(30 * time.Second) }, nil},
		"the service is down":            {func(a *audit) { overdue(a); a.ServiceSeen = a.Ago(hour) }, nil},
		"no server was ever seen":        {func(a *audit) { overdue(a); a.ServiceUpSince = time.Time{} }, nil},
		"another pool's hosts":           {func(a *audit) { overdue(a); a.Pool.Name = "other" }, nil},
		"a silent physical machine": {func(a *audit) {
			a.Pool.Provider, a.Listed = model.ProviderStatic, false
			a.add(running, hour).Physical = true
			a.add(model.HostUnreachable, hour).Physical = true
		}, []string{"lost h1"}},
		"boot time runs from the launch":        {func(a *audit) { a.add(booting, hour).LaunchedAt = a.Ago(minute) }, nil},
		"an intent that was never launched":     {func(a *audit) { a.unlist(a.add(intent, hour), 0).MachineID = "" }, []string{"failed h1"}},
		"a fresh intent is not missing":         {func(a *audit) { a.unlist(a.add(intent, minute), 0).MachineID = "" }, nil},
		"a launch whose id is not stored yet":   {func(a *audit) { a.add(intent, minute).MachineID = "" }, nil},
		"an agent that beat the launch's reply": {func(a *audit) { a.add(running, time.Second).MachineID = "" }, nil},
		"a launch after the listing began": {func(a *audit) {
			a.ListedAt = a.Ago(minute)
			a.unlist(a.add(booting, 2*minute), 0).LaunchedAt = a.Ago(time.Second)
		}, nil},
		"one listing misses a machine":   {func(a *audit) { a.unlist(a.add(booting, 9*minute), 0) }, []string{"missing h1"}},
		"listings miss it for a while":   {func(a *audit) { a.unlist(a.add(booting, 9*minute), 4*minute) }, nil},
		"listings miss it for the grace": {func(a *audit) { a.unlist(a.add(booting, 9*minute), 5*minute) }, []string{"failed h1"}},
		"a listing has it again":         {func(a *audit) { a.add(booting, 9*minute).MissingSince = a.Ago(8 * minute) }, []string{"found h1"}},
		"listings miss hosts in contact": {func(a *audit) {
			a.unlist(a.add(running, 2*hour), hour).LastSeen = a.Now
			a.unlist(a.add(booting, 2*hour), hour).LastSeen = a.Now
		}, nil},
		"the listing failed": {func(a *audit) {
			a.unlist(a.add(booting, 9*minute), 8*minute)
			a.unlist(a.add(booting, minute), 0)
			a.add(orphan, hour)
			a.Listed, a.Machines = false, append(a.Machines, scheduler.Machine{ID: "stray"})
		}, nil},
		"a machine with no record, listed twice": {func(a *audit) {
			a.Machines = []scheduler.Machine{{ID: "stray", Host: "gone"}, {ID: "stray", Host: "gone"}}
		}, []string{"record stray"}},
		"a second machine for a host": {func(a *audit) {
			a.Machines = []scheduler.Machine{{ID: "twin", Host: "h1"}}
			a.add(booting, minute)
		}, []string{"record twin"}},
		"two machines for an intent": {func(a *audit) {
			a.add(intent, minute).MachineID = ""
			a.Machines = append(a.Machines, scheduler.Machine{ID: "twin", Host: "h1"})
		}, []string{"record twin"}},
		"hosts being ended": {func(a *audit) {
			a.add(model.HostDecommissioned, hour)
			a.unlist(a.add(model.HostDecommissioned, hour), 0)
		}, nil},
		"an orphan whose machine a host has since claimed": {func(a *audit) {
			a.add(running, hour).LastSeen = a.Now
			a.unlist(a.add(orphan, hour), 0).MachineID = "m-h1"
		}, nil},
		"a second machine that stands in for a host's first": {func(a *audit) {
			a.unlist(a.add(running, hour), hour).LastSeen = a.Now
			a.add(orphan, hour)
			a.Machines[0].Host = "h1"
		}, nil},
		"the same, once that host is retired": {func(a *audit) {
			a.unlist(a.add(model.HostDecommissioned, hour), hour)
			a.add(orphan, hour)
			a.Machines[0].Host = "h1"
		}, []string{"reap h2"}},
		"a second machine beside a host's first": {func(a *audit) {
			a.add(running, hour).LastSeen = a.Now
			a.add(orphan, hour)
			a.Machines[1].Host = "h1"
		}, []string{"reap h2"}},
		"orphans in contact or at work": {func(a *audit) {
			a.add(orphan, hour).LastSeen = a.Now
			a.add(orphan, hour).Work = []record.Assignment{{}}
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAudit()
			c.setUp(a)
			plan := scheduler.Reconcile(a.ReconcileInput)
			assert.ElementsMatch(t, c.actions, reconcileActions(plan))
			assert.Empty(t, plan.Held)

			a.Paused, a.Confirmed = true, true
			paused := scheduler.Reconcile(a.ReconcileInput)
			assert.Zero(t, len(paused.Lost)+len(paused.FailedBoot)+len(paused.Reap))
			assert.Equal(t, len(plan.Lost)+len(plan.FailedBoot)+len(plan.Reap) > 0, paused.Held != "")
		})
	}
}

func TestSweepGuard(t *testing.T) {
	for name, c := range map[string]struct {
		ripe, young, unrecorded, healthy int
		held                             bool
	}{
		"ten orphans":             {ripe: 10},
		"eleven orphans":          {ripe: 11, held: true},
		"a tenth of the pool":     {ripe: 11, healthy: 99},
		"over a tenth":            {ripe: 11, healthy: 98, held: true},
		"ripening a few at once":  {ripe: 2, young: 9, held: true},
		"more are being recorded": {ripe: 2, unrecorded: 9, held: true},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAudit()
			a.addMany(c.ripe, model.HostOrphan, time.Hour)
			a.addMany(c.young, model.HostOrphan, time.Minute)
			a.addMany(c.healthy, model.HostRunning, time.Second)
			for i := range c.unrecorded {
				a.Machines = append(a.Machines, scheduler.Machine{ID: fmt.Sprint("stray", i)})
			}
			if plan := scheduler.Reconcile(a.ReconcileInput); c.held {
				assert.Empty(t, plan.Reap)
				assert.Contains(t, plan.Held, "a sweep of 11 orphans waits for confirmation")
				a.Confirmed = true
			}
			plan := scheduler.Reconcile(a.ReconcileInput)
			assert.Len(t, plan.Reap, c.ripe)
			assert.Empty(t, plan.Held)
		})
	}
}

// A listing that lags behind a large drawdown leaves orphan records of machines that are already gone.
func TestOrphansThatAreGoneNeedNoConfirmation(t *testing.T) {
	for missing, reaped := range map[time.Duration]int{0: 0, time.Minute: 0, 5 * time.Minute: 20} {
		a := newAudit()
		for range 20 {
			a.unlist(a.add(model.HostOrphan, time.Hour), missing)
		}
		plan := scheduler.Reconcile(a.ReconcileInput)
		assert.Len(t, plan.Reap, reaped, missing)
		assert.Empty(t, plan.Held, missing)
	}
}

func TestReconcileActsAtNext(t *testing.T) {
	for _, state := range []model.HostState{model.HostRunning, model.HostBooting, model.HostOrphan} {
		a := newAudit()
		a.add(state, 10*time.Second)
		plan := scheduler.Reconcile(a.ReconcileInput)
		require.Empty(t, reconcileActions(plan))
		for at, actions := range map[time.Time]int{plan.Next.Add(-time.Millisecond): 0, plan.Next: 1} {
			a.Now, a.ServiceSeen, a.ListedAt = at, at, at
			assert.Len(t, reconcileActions(scheduler.Reconcile(a.ReconcileInput)), actions, state)
		}
	}
}

func BenchmarkReconcile(b *testing.B) {
	a := newAudit()
	a.addMany(10_000, model.HostRunning, time.Second)
	for b.Loop() {
		scheduler.Reconcile(a.ReconcileInput)
	}
}
