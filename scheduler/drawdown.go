package scheduler

import (
	"cmp"
	"fmt"
	"time"

	"github.com/musterfleet/muster/internal/record"
)

// How long the rules below spare a host.
const (
	firstContactGrace = 10 * time.Minute
	teardownGrace     = 4 * time.Minute
	singleHostGrace   = time.Hour
	groupGrace        = 10 * time.Minute
	paidTimeToWaste   = 5 * time.Minute
)

// Cap is the number of hosts that a pool is to be drawn down to.
type Cap struct {
	// Hosts is compared with the number of hosts whose state is Up.
	Hosts int
	// Slots, if set, is how many slots must be left: a host that would take the pool below it stays.
	Slots int
	// IdleFor lets only hosts go that have been idle for at least this long.
	IdleFor time.Duration
	// KeepNeeded spares the hosts that waiting tasks or spare slots need. Allocate always sets it. Without it,
	// as in an admin's cap, they go last.
	KeepNeeded bool
	Reason     string
}

// DrawdownPlan says which hosts to retire. Apply Drained first: Budget assumes that those are gone.
type DrawdownPlan struct {
	// Budget is how many of Retire must go to meet the cap. It never takes the pool below min_hosts.
	Budget int
	// Retire holds every host that may go, best first. When a write loses, the applier goes on to the next.
	Retire []Verdict
	// Drained holds the empty hosts that go whatever the cap and min_hosts: those that an admin drains, and those
	// whose place under the pool's or a group's max_hosts is wanted for a task that they cannot run.
	Drained []Verdict
	// Spared holds the other hosts that are up.
	Spared []Verdict
	// Next is when the first of the spared hosts' timers runs out, or zero if none is running.
	Next time.Time
}

// Drawdown decides which of a pool's hosts to retire to meet a cap.
func Drawdown(s Snapshot, limit Cap) DrawdownPlan {
	_, p := sizePool(&s)
	review := reviewHosts(p, limit, true)
	plan := DrawdownPlan{Budget: review.budget(limit.Hosts), Next: review.next}
	why := cmp.Or(limit.Reason, "the pool is capped at "+countOf(limit.Hosts, "host"))
	for _, r := range review.retire {
		plan.Retire = append(plan.Retire, verdictOn(r.host, fmt.Sprintf("idle for %s: %s", idleSpan(&s, r.host), why)))
	}
	for _, r := range review.drained {
		plan.Drained = append(plan.Drained, verdictOn(r.host, drainReason(&s, r)))
	}
	for _, r := range review.spared {
		plan.Spared = append(plan.Spared, verdictOn(r.host, r.reprieve.String()))
	}
	return plan
}

// reprieveOf holds the rules. It returns why a host that is up must stay, or the zero reprieve if it may go.
func reprieveOf(p *packing, host *record.Host, need hostNeed, limit Cap) reprieve {
	switch {
	case host.Busy():
		return reprieve{what: "has work"}
	case host.Physical:
		return reprieve{what: "is a physical machine"}
	case host.Draining:
		// The admin's word outweighs every saving, but not work that would be lost.
		return groupReprieve(p.s, host)
	case host.Kept:
		return reprieve{what: "is marked to be kept"}
	case host.Cordoned:
		return reprieve{what: "is cordoned, and left for an admin to uncordon or drain"}
	case limit.KeepNeeded && need == neededForTasks:
		return reprieve{what: "is needed for a waiting task"}
	case limit.KeepNeeded && need == neededForSpare:
		return reprieve{what: "is needed for the pool's spare slots"}
	}
	return timedReprieve(p, host, limit)
}

// timedReprieve returns the longest of the reprieves that run out.
func timedReprieve(p *packing, host *record.Host, limit Cap) reprieve {
	s, now, idleSince := p.s, p.s.Now, idleStart(host)
	r := groupReprieve(s, host)
	if hostStarting(host) {
		r.through(now, idleSince, firstContactGrace, "has awaited its agent's first contact", "")
	}
	for _, entered := range host.Groups {
		if entered.LeavingAt.IsZero() && s.Groups[entered.ID].Unfinished > 0 {
			r.through(now, idleSince, groupGrace, "is set up for an unfinished group and has been idle", "")
		}
	}
	r.before(now, idleSince, limit.IdleFor, "has been idle", "idle_timeout")
	if s.Deleting {
		return r // the rest keep a host for work yet to come
	}
	if s.Pool.HourlyBilling {
		hourBegan := now.Add(-(now.Sub(billingStart(host)) % time.Hour))
		r.before(now, hourBegan, time.Hour-paidTimeToWaste, "has been in its current paid hour", "hourly_billing")
	}
	r.through(now, idleSince, s.Pool.MinIdle.Std(), "has been idle", "min_idle")
	if host.TasksRun > 0 && p.readyFor(host.Capacity, host.Labels) != nil {
		r.through(now, idleSince, s.idleTimeout(), "could run work that is ready and has been idle", "idle_timeout")
	}
	return r
}

// groupReprieve holds the rules that even a drain respects.
func groupReprieve(s *Snapshot, host *record.Host) reprieve {
	var r reprieve
	for _, entered := range host.Groups {
		switch group := s.Groups[entered.ID]; {
		case !entered.LeavingAt.IsZero():
			r.through(s.Now, entered.LeavingAt, teardownGrace, "has been tearing down a task group", "")
		case entered.SingleHost && group.LastSucceeded && group.Unfinished > 0:
			r.through(s.Now, idleStart(host), singleHostGrace, "has awaited the next task of its single-host group", "")
		}
	}
	return r
}

func drainReason(s *Snapshot, r reviewedHost) string {
	if r.host.Draining {
		return "drained, and now empty"
	}
	return fmt.Sprintf("idle for %s, while tasks that it cannot run wait for a place under %s", idleSpan(s, r.host), r.blocks)
}

// idleStart returns when an empty host became idle. One that has not joined has been idle since its launch.
func idleStart(host *record.Host) time.Time {
	if !host.IdleSince.IsZero() {
		return host.IdleSince
	}
	return lastOf(host.JoinedAt, billingStart(host))
}

func idleSpan(s *Snapshot, host *record.Host) string { return spanOf(s.Now.Sub(idleStart(host))) }

func billingStart(host *record.Host) time.Time {
	if host.LaunchedAt.IsZero() {
		return host.CreatedAt
	}
	return host.LaunchedAt
}

// compareIdle puts the host that has been idle longest first.
func compareIdle(a, b *record.Host) int {
	if order := idleStart(a).Compare(idleStart(b)); order != 0 {
		return order
	}
	return cmp.Compare(a.ID, b.ID)
}

func verdictOn(host *record.Host, reason string) Verdict {
	return Verdict{Host: host.ID, Revision: host.Revision, Reason: reason}
}
