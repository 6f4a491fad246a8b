package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// WhyHost explains a host of the inquiry's pool.
func WhyHost(q *Inquiry, host *record.Host) []model.Reason {
	name := cmp.Or(host.Name, host.ID)
	switch host.State {
	case model.HostIntent, model.HostBooting:
		if host.Physical {
			return sentences(because("it is booting: %s", host.Reason))
		}
		main := because("it is booting: %s", q.arrival(host))
		if host.State == model.HostIntent {
			main = cmp.Or(q.off(model.JobLaunch), because("it is ordered, and the provider has not yet confirmed a machine: %s", q.arrival(host)))
		}
		return sentences(main, because("its record says: %s", host.Reason), closed(host))
	case model.HostUnreachable:
		return sentences(advise(because("it is unreachable: %s", host.Reason), "heartbeat_timeout",
			"start its agent again; heartbeat_timeout of pool %s, which is %s, sets how long a host may be silent", q.Pool.Name, q.Pool.HeartbeatTimeout))
	case model.HostQuarantined:
		return sentences(advise(because("it is quarantined: %s", host.Reason), "quarantine_after",
			"mend it and run `muster hosts uncordon %s`, or raise quarantine_after, which is %d", name, q.Pool.QuarantineAfter))
	case model.HostOrphan:
		return sentences(advise(because("it is a machine that had no record, and is adopted if its agent reports in: %s", host.Reason), "orphan_grace",
			"change orphan_grace of pool %s, which is %s, to end it sooner or later", q.Pool.Name, q.Pool.OrphanGrace), q.paused())
	case model.HostDecommissioned:
		return sentences(because("it was retired %s ago, and is billed until the provider confirms it gone: %s", roughSpan(q.Now.Sub(host.RetiredAt)), host.Reason),
			q.paused(), q.off(model.JobTerminate))
	case model.HostTerminated:
		return sentences(because("it was terminated %s ago: %s", roughSpan(q.Now.Sub(host.TerminatedAt)), host.Reason))
	}
	return sentences(append(q.whyUp(host), closed(host), silence(q.Now, host, &q.Pool))...)
}

func (q *Inquiry) whyUp(host *record.Host) []model.Reason {
	if host.Busy() {
		work := slices.DeleteFunc(slices.Clone(host.Work), func(a record.Assignment) bool { return a.Idle })
		return []model.Reason{because("it is running %s, and a host with work is never retired; the oldest is %s (%s) of %s",
			countOf(len(work), "task"), work[0].Task, work[0].Name, work[0].User)}
	}
	if !host.Physical {
		return q.whyKept(host)
	}
	main := because("it has had no user's task for %s, and is kept because it is a physical machine", roughSpan(q.Now.Sub(idleStart(host))))
	if len(host.Work) > 0 {
		return []model.Reason{main, because("it is running %s, which will give way to any user's task", countOf(len(host.Work), "idle task"))}
	}
	if len(q.Pool.IdleTasks) == 0 {
		return []model.Reason{advise(main, "idle_tasks", "give pool %s idle_tasks to fill such time", q.Pool.Name)}
	}
	return []model.Reason{main, q.off(model.JobIdleSubmit)}
}

// whyKept reviews the hosts under the cap that allocate would give drawdown.
func (q *Inquiry) whyKept(host *record.Host) []model.Reason {
	policy, p := sizePool(&q.Snapshot)
	limit := Cap{Hosts: q.minHosts(), IdleFor: q.idleTimeout(), KeepNeeded: true}
	if surplus := policy.surplus(p); surplus != nil && (surplus.Hosts < p.census.up || q.Pool.Policy == model.PolicyForecast) {
		limit = *surplus
	}
	review := reviewHosts(p, limit, false)
	isHost := func(r reviewedHost) bool { return r.host.ID == host.ID }
	idle := "it has been idle for " + roughSpan(q.Now.Sub(idleStart(host)))
	minimum := "min_hosts"
	if q.Scheduled {
		minimum = "min_schedule"
	}
	needed := advise(because("%s, and is kept because pool %s must have %s up", idle, q.Pool.Name, countOf(q.minHosts(), "host")),
		minimum, "lower %s of pool %s", minimum, q.Pool.Name)
	if i := slices.IndexFunc(review.spared, isHost); i >= 0 {
		// A timer means nothing to a host that the minimum keeps.
		if r := review.spared[i]; r.reprieve.until.IsZero() || host.Draining || review.budget(q.minHosts()) > 0 {
			return q.reprieved(r, idle, limit)
		}
		return []model.Reason{needed}
	}
	if place := slices.IndexFunc(review.retire, isHost); place >= review.budget(q.minHosts()) {
		return []model.Reason{needed}
	} else if place >= review.budget(limit.Hosts) {
		return []model.Reason{advise(because("%s, and is kept within the policy's cap of %s: %s", idle, countOf(limit.Hosts, "host"), limit.Reason),
			"idle_timeout", "lower idle_timeout of pool %s, which is %s", q.Pool.Name, q.Pool.IdleTimeout)}
	}
	if hold := cmp.Or(q.paused(), q.off(model.JobDrawdown)); hold.Text != "" {
		hold.Text = idle + " and would be retired, but " + hold.Text
		return []model.Reason{hold}
	}
	return []model.Reason{because("%s, and is about to be retired", idle)}
}

func (q *Inquiry) reprieved(r reviewedHost, idle string, limit Cap) []model.Reason {
	main := because("%s, and is kept because it %s", idle, r.reprieve.what)
	if !r.reprieve.until.IsZero() {
		r.reprieve.spent = max(r.reprieve.spent.Round(time.Second), time.Second)
		main = because("it is kept for another %s, because it %s", roughSpan(r.reprieve.until.Sub(q.Now)), r.reprieve)
	}
	switch {
	case r.reprieve.setting != "":
		main = advise(main, r.reprieve.setting, "change %s of pool %s, or run `muster hosts drain %s`", r.reprieve.setting, q.Pool.Name, r.host.ID)
	case r.host.Kept:
		main = advise(main, "", "run `muster hosts unkeep %s`", r.host.ID)
	case r.need == neededForSpare && q.Pool.Policy == model.PolicyForecast:
		main = advise(main, "wait_price", "lower wait_price of pool %s, which is %g, to keep fewer spares", q.Pool.Name, q.Pool.WaitPrice)
		if limit.Reason != "" {
			return []model.Reason{main, because("%s", limit.Reason)}
		}
	case r.need == neededForSpare:
		main = advise(main, "spare", "lower spare of pool %s, which is %d", q.Pool.Name, q.Pool.Spare)
	}
	return []model.Reason{main}
}

func closed(host *record.Host) model.Reason {
	var r model.Reason
	switch {
	case host.Reclaimed:
		return because("its provider is taking it back, so it takes no new tasks")
	case host.Draining && !host.Physical:
		r = because("it is draining: it takes no new tasks, and is retired once empty")
	case host.Draining || host.Cordoned:
		r = because("an admin has closed it to new tasks")
	default:
		return r
	}
	if host.SingleUse && host.Draining && host.TasksRun+len(host.Work) > 0 {
		return advise(r, "single_use", "turn off single_use of pool %s to use hosts again", host.Pool)
	}
	return advise(r, "", "run `muster hosts uncordon %s` to undo that", cmp.Or(host.Name, host.ID))
}

// silence is empty unless the host has missed a heartbeat, which it sends at least three times in heartbeat_timeout.
func silence(now time.Time, host *record.Host, pool *model.Pool) model.Reason {
	quiet := now.Sub(lastOf(host.LastSeen, host.ServingAt))
	if host.State != model.HostRunning || quiet < pool.HeartbeatTimeout.Std()/2 {
		return model.Reason{}
	}
	return advise(because("nothing has been heard from %s for %s", cmp.Or(host.Name, host.ID), roughSpan(quiet)),
		"heartbeat_timeout", "check its agent; it counts as lost after heartbeat_timeout, which is %s", pool.HeartbeatTimeout)
}
