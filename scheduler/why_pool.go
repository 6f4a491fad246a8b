package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// WhyPool explains a pool's size, and what keeps its tasks waiting.
func WhyPool(q *Inquiry) []model.Reason {
	policy, p := sizePool(&q.Snapshot)
	var reasons []model.Reason
	if q.Pool.Physical() {
		reasons = q.whyStatic(p)
	} else {
		reasons = q.whyCloud(policy, p)
	}
	for _, user := range slices.Sorted(maps.Keys(q.Limited)) {
		r := advise(because("the limit of %s holds back %s, for which no host is ordered", user, countOf(q.Limited[user], "more queued task")),
			"users.max_slots", "raise max_slots of %s under users", user)
		if reasons = append(reasons, r); len(reasons) > 3*maxNamedRefusals {
			break
		}
	}
	for _, job := range slices.Sorted(slices.Values(q.Off)) {
		if job == model.JobReconcile || (job == model.JobIdleSubmit) == q.Pool.Physical() {
			reasons = append(reasons, q.off(job))
		}
	}
	if q.Deleting {
		reasons = append(reasons, because("it is being deleted: it takes no new tasks, and goes once it has drained"))
	}
	return sentences(append(reasons, q.paused())...)
}

func (q *Inquiry) whyStatic(p *packing) []model.Reason {
	open := 0
	for i := range q.Hosts {
		if q.Hosts[i].TakesWork() {
			open++
		}
	}
	reasons := []model.Reason{because("it has %s queued and %s, %d of them busy and %d open to tasks",
		countOf(len(q.Queue), "task"), countOf(len(q.Hosts), "machine"), p.census.busy, open)}
	if out := p.census.billed - p.census.up; out > 0 {
		reasons = append(reasons, advise(because("it has %s out of service", countOf(out, "machine")),
			"", "run `muster hosts --pool %s --state unreachable,quarantined`", q.Pool.Name))
	}
	if len(q.Queue) > 0 {
		first := &q.Queue[0]
		r := explain(first, q.Groups[first.Group], q.Users[first.User], &q.Pool, q.Hosts, nil)
		r.Text = "the most urgent task, " + first.ID + ", waits because " + r.Text
		reasons = append(reasons, r)
	}
	return reasons
}

func (q *Inquiry) whyCloud(policy sizingPolicy, p *packing) []model.Reason {
	_, retiring, _ := chooseCap(policy, p)
	var limit, unfit, grouped model.Reason
	deferred := 0
	for i, batch := range p.demand.batches {
		outcome := p.outcomes[i]
		if deferred += outcome.deferred; outcome.crowded > 0 || outcome.deferred > 0 && p.market.hosts == 0 {
			limit = cmp.Or(limit, full(p, batch.shape))
		}
		if outcome.unfit > 0 {
			unfit = advise(because("no host can be ordered for %s: %s", countOf(outcome.unfit, "task"), whyUnorderable(p, batch.shape)), "sizes", "add a size to pool %s, or cancel them", q.Pool.Name)
		}
		if outcome.limited > 0 {
			grouped = because("the group of %s is at its max_hosts of %d, which holds back %s", batch.tasks[0].ID, q.Groups[batch.group].MaxHosts, countOf(outcome.limited, "task"))
		}
	}
	if p.spareShort+p.minShort > 0 && p.demand.slot.orderable {
		limit = cmp.Or(limit, full(p, p.demand.slot))
	}
	summary := summaryOf(p, retiring)
	stopped := q.off(model.JobAllocate)
	if retiring > 0 {
		stopped = cmp.Or(stopped, q.paused(), q.off(model.JobDrawdown))
	}
	if stopped.Text != "" {
		summary, _, _ = strings.Cut(summary, ":") // what follows would not happen
	}
	reasons := []model.Reason{limit, because("it has %s", summary), stopped, unfit, grouped}
	if deferred > 0 && limit.Text == "" {
		reasons = append(reasons, deferral(&q.Snapshot, countOf(deferred, "task")))
	}
	if launches := launchesOf(policy, p); len(launches) > 0 && stopped.Text == "" {
		reasons = append(reasons, because("the order has this reason: %s", launches[0].Reason))
	}
	reasons = append(reasons, q.nextArrival(func(*record.Host) bool { return true }), q.idleHosts())
	return append(reasons, q.backoffs()...)
}

// idleHosts explains the host that has been idle longest.
func (q *Inquiry) idleHosts() model.Reason {
	var longest *record.Host
	idle := 0
	for i := range q.Hosts {
		if host := &q.Hosts[i]; host.State == model.HostRunning && !host.Busy() {
			if idle++; longest == nil || compareIdle(host, longest) < 0 {
				longest = host
			}
		}
	}
	if longest == nil {
		return model.Reason{}
	}
	r := q.whyKept(longest)[0]
	if r.Text = "host " + longest.ID + " is idle: " + r.Text; idle > 1 {
		r.Text = "it has " + countOf(idle, "idle host") + "; for example, " + r.Text
	}
	return r
}
