package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// Inquiry is a pool at one moment, with what else an explanation draws on. The Why functions run the same sizing and
// ordering as the jobs and dispatch do, and put the outcome into words.
type Inquiry struct {
	Snapshot
	Users  map[string]User
	Paused bool
	// Limited counts, by user, the queued tasks that max_slots keeps out of the snapshot.
	Limited map[string]int
	// Scheduled means that the pool's MinHosts comes from its min_schedule.
	Scheduled bool
	// Off holds the jobs whose schedule is disabled.
	Off []model.JobType
	// Boots holds how long the pool's latest hosts took from order to first contact.
	Boots []time.Duration
}

func because(format string, args ...any) model.Reason {
	return model.Reason{Text: fmt.Sprintf(format, args...)}
}

// advise adds how to change the answer. The setting is empty where that takes a command.
func advise(r model.Reason, setting, format string, args ...any) model.Reason {
	r.Setting, r.Advice = setting, fmt.Sprintf(format, args...)
	return r
}

// sentences finishes the reasons, each of which must begin with a plain word.
func sentences(reasons ...model.Reason) []model.Reason {
	finish := func(text string) string {
		if text == "" {
			return ""
		}
		return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
	}
	// One that ends an earlier sentence has been said.
	var said []string
	reasons = slices.DeleteFunc(reasons, func(r model.Reason) bool {
		repeated := slices.ContainsFunc(said, func(earlier string) bool { return strings.HasSuffix(earlier, r.Text) })
		said = append(said, r.Text)
		return r.Text == "" || repeated
	})
	for i, r := range reasons {
		reasons[i].Text, reasons[i].Advice = finish(r.Text), finish(r.Advice)
	}
	return reasons
}

// roughSpan is for waits and estimates, whose fractions of a second mean nothing.
func roughSpan(d time.Duration) string {
	unit := time.Second
	if d > 10*time.Minute {
		unit = time.Minute
	}
	return model.Duration(max(d.Round(unit), time.Second)).String()
}

func (q *Inquiry) until(at time.Time) string {
	return fmt.Sprintf("%s, in %s", at.UTC().Format(time.TimeOnly+" MST"), roughSpan(at.Sub(q.Now)))
}

// off is empty unless the job is switched off.
func (q *Inquiry) off(job model.JobType) model.Reason {
	effect := map[model.JobType]string{
		model.JobAllocate: "no host is ordered", model.JobLaunch: "ordered hosts are not launched",
		model.JobDrawdown: "no idle host is retired", model.JobTerminate: "retired hosts are not ended",
		model.JobReconcile: "lost hosts go unnoticed", model.JobIdleSubmit: "no idle work is started",
	}[job]
	if effect == "" || !slices.Contains(q.Off, job) {
		return model.Reason{}
	}
	return advise(because("the %s job is switched off, so %s", job, effect), "jobs."+string(job)+".disabled",
		"remove jobs.%s.disabled, or run `muster trigger %s --pool %s`", job, job, q.Pool.Name)
}

func (q *Inquiry) paused() model.Reason {
	if !q.Paused {
		return model.Reason{}
	}
	return advise(because("the fleet is paused, so no host is ended and no task requeued"), "", "run `muster resume`")
}

// arrival says when a host that is starting is expected.
func (q *Inquiry) arrival(host *record.Host) string {
	spent := q.Now.Sub(host.CreatedAt)
	var usual time.Duration
	switch {
	case len(q.Boots) > 0:
		usual = slices.Sorted(slices.Values(q.Boots))[len(q.Boots)/2]
	case q.Pool.Local != nil && q.Pool.Local.BootTime > 0:
		usual = q.Pool.Local.BootTime.Std()
	default:
		return fmt.Sprintf("it was ordered %s ago, and the pool has no earlier boot to go by", roughSpan(spent))
	}
	if spent > usual+max(usual/10, time.Second) {
		return fmt.Sprintf("it is late, %s after its order where %s is usual, and is given up after %s (boot_timeout)", roughSpan(spent), roughSpan(usual), q.Pool.BootTimeout)
	}
	return "it is expected in " + roughSpan(usual-spent)
}

// nextArrival is empty unless a host that would do is starting.
func (q *Inquiry) nextArrival(wouldDo func(*record.Host) bool) model.Reason {
	var first *record.Host
	starting := 0
	for i := range q.Hosts {
		if host := &q.Hosts[i]; hostStarting(host) && !host.Physical && !host.Cordoned && !host.Draining && wouldDo(host) {
			if starting++; first == nil || host.CreatedAt.Before(first.CreatedAt) {
				first = host
			}
		}
	}
	switch {
	case starting == 0:
		return model.Reason{}
	case first.State == model.HostIntent && slices.Contains(q.Off, model.JobLaunch):
		return q.off(model.JobLaunch)
	case starting == 1:
		return because("host %s is booting: %s", first.ID, q.arrival(first))
	}
	return because("there are %d hosts booting, and the first is %s: %s", starting, first.ID, q.arrival(first))
}

func (q *Inquiry) backoffs() (reasons []model.Reason) {
	for _, b := range q.Trouble.Backoffs {
		if !b.Until.After(q.Now) {
			continue
		}
		if len(reasons) == maxNamedRefusals {
			return append(reasons, advise(because("more sizes are backed off"), "", "run `muster pools %s` for all", q.Pool.Name))
		}
		where := ""
		if b.Location != "" {
			where = " in " + b.Location
		}
		reasons = append(reasons, because("size %s is backed off%s until %s: %s", b.Size, where, q.until(b.Until), b.Reason))
	}
	return reasons
}

// full says why the pool can order no host for a shape.
func full(p *packing, shape *taskShape) model.Reason {
	pool := &p.s.Pool
	why, setting := whyPoolIsFull(p, shape)
	r := because("pool %s can order no more hosts: %s", pool.Name, why)
	switch setting {
	case "max_hosts":
		r = advise(r, setting, "raise max_hosts of pool %s, which is %d", pool.Name, pool.MaxHosts)
		if cheapest := cheapestFor(pool, shape); Micros(cheapest) > p.market.budget {
			r.Advice += fmt.Sprintf(", and max_hourly_spend too, which is %g", pool.MaxHourlySpend)
		}
		if i := slices.IndexFunc(p.s.Hosts, func(h record.Host) bool { return h.State.Up() && h.Cordoned && !h.Draining }); i >= 0 {
			r.Advice += fmt.Sprintf("; or run `muster hosts uncordon %s`", p.s.Hosts[i].ID)
		}
		return r
	case "max_hourly_spend":
		return advise(r, setting, "raise max_hourly_spend of pool %s, which is %g: %g is in use, and another host costs %g",
			pool.Name, pool.MaxHourlySpend, float64(p.census.spend)/1e6, cheapestFor(pool, shape))
	case "capacity_backoff":
		return advise(r, setting, "add sizes to pool %s, or shorten its capacity_backoff, which is %s", pool.Name, pool.CapacityBackoff)
	}
	if at := p.s.Trouble.ProbeAt; at.After(p.s.Now) {
		r.Text += "; the next try is in " + roughSpan(at.Sub(p.s.Now))
	}
	return advise(r, setting, "mend what makes the boots fail, which `muster events --pool %s` shows; probe_interval sets how soon that is noticed", pool.Name)
}

func cheapestFor(pool *model.Pool, shape *taskShape) (price float64) {
	found := false
	for i, size := range pool.Sizes {
		if shape.perSize[i] > 0 && (!found || size.Price < price) {
			price, found = size.Price, true
		}
	}
	return price
}

// deferral says why the policy orders nothing for tasks that could have a host.
func deferral(s *Snapshot, tasks string) model.Reason {
	if s.Pool.Policy == model.PolicyUtilization {
		return advise(because("no host is ordered for %s: the hosts that are up should clear the queue within target_time", tasks),
			"utilization.target_time", "lower utilization.target_time of pool %s, which is %s", s.Pool.Name, s.Pool.Utilization.TargetTime)
	}
	return advise(because("no host is ordered for %s: a busy one should come free before another, which takes %s to boot, would pay for itself", tasks, roughSpan(s.Memory.boot())),
		"wait_price", "raise wait_price of pool %s, which is %g, to launch sooner", s.Pool.Name, s.Pool.WaitPrice)
}
