package scheduler_test

import (
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/scheduler/internal/pooltest"
)

// fleet is a pool in memory, for which the tests play the appliers, the provider and the agents.
type fleet struct{ pooltest.Builder }

func newFleet() *fleet { return &fleet{*pooltest.New()} }

func (f *fleet) host(id string) *record.Host {
	return &f.Hosts[slices.IndexFunc(f.Hosts, func(h record.Host) bool { return h.ID == id })]
}

func (f *fleet) countHosts(counts func(*record.Host) bool) int {
	n := 0
	for i := range f.Hosts {
		if counts(&f.Hosts[i]) {
			n++
		}
	}
	return n
}

func (f *fleet) up() int { return f.countHosts(func(h *record.Host) bool { return h.Up() }) }

func hostsOrdered(plan scheduler.Allocation) int {
	n := 0
	for _, launch := range plan.Launch {
		n += launch.Count
	}
	return n
}

func hostsNamed(verdicts []scheduler.Verdict) []string {
	var ids []string
	for _, verdict := range verdicts {
		ids = append(ids, verdict.Host)
	}
	return ids
}

// retiredBy returns what an applier retires when every write wins.
func retiredBy(plan scheduler.DrawdownPlan) []scheduler.Verdict {
	return slices.Concat(plan.Drained, plan.Retire[:min(plan.Budget, len(plan.Retire))])
}

func (f *fleet) launch(plan scheduler.Allocation) {
	for _, launch := range plan.Launch {
		for range launch.Count {
			f.AddHost(launch.Size)
		}
	}
}

func (f *fleet) drawDown(limit scheduler.Cap) scheduler.DrawdownPlan {
	plan := scheduler.Drawdown(f.Snapshot, limit)
	for _, verdict := range retiredBy(plan) {
		host := f.host(verdict.Host)
		host.State, host.Groups = model.HostDecommissioned, nil
	}
	f.recountGroups()
	return plan
}

// resize runs one round of allocate and drawdown.
func (f *fleet) resize() scheduler.Allocation {
	plan := scheduler.Allocate(f.Snapshot)
	f.launch(plan)
	if plan.Drawdown != nil {
		f.drawDown(*plan.Drawdown)
	}
	return plan
}

func (f *fleet) boot() {
	for i := range f.Hosts {
		if host := &f.Hosts[i]; host.State == model.HostIntent || host.State == model.HostBooting {
			host.State, host.MachineID, host.JoinedAt, host.IdleSince = model.HostRunning, "m-"+host.ID, f.Now, f.Now
		}
	}
}

func (f *fleet) terminate() {
	f.Hosts = slices.DeleteFunc(f.Hosts, func(h record.Host) bool { return h.State == model.HostDecommissioned })
}

// start puts each queued task on the first host that takes it.
func (f *fleet) start() {
	f.Queue = slices.DeleteFunc(f.Queue, func(task scheduler.Task) bool {
		for i := range f.Hosts {
			host := &f.Hosts[i]
			if host.TakesWork() && host.Free().Holds(task.Resources) && host.Labels.Match(task.Selector) && f.join(host, task.Group) {
				host.Work = append(host.Work, record.Assignment{
					Task: task.ID, Name: task.Name, Group: task.Group, Resources: task.Resources, AssignedAt: f.Now,
				})
				host.IdleSince = time.Time{}
				return true
			}
		}
		return false
	})
	f.recountGroups()
}

func (f *fleet) join(host *record.Host, id string) bool {
	if id == "" || slices.ContainsFunc(host.Groups, func(g model.HostGroup) bool { return g.ID == id }) {
		return true
	}
	group := f.Groups[id]
	if group.MaxHosts > 0 && group.Hosts >= group.MaxHosts {
		return false
	}
	group.Hosts++
	f.Groups[id] = group
	host.Groups = append(host.Groups, model.HostGroup{ID: id, SingleHost: group.MaxHosts == 1})
	return true
}

func (f *fleet) finish(host *record.Host) {
	if host.Busy() {
		host.TasksRun += len(host.Work)
		host.Work, host.IdleSince = nil, f.Now
	}
}

func (f *fleet) finishAll() {
	for i := range f.Hosts {
		f.finish(&f.Hosts[i])
	}
	f.recountGroups()
}

func (f *fleet) recountGroups() {
	for id, group := range f.Groups {
		group.Hosts, group.Unfinished = 0, 0
		for _, host := range f.Hosts {
			if slices.ContainsFunc(host.Groups, func(g model.HostGroup) bool { return g.ID == id && g.LeavingAt.IsZero() }) {
				group.Hosts++
			}
			for _, work := range host.Work {
				if work.Group == id {
					group.Unfinished++
				}
			}
		}
		for _, task := range f.Queue {
			if task.Group == id {
				group.Unfinished++
			}
		}
		f.Groups[id] = group
	}
}

var cores = pooltest.Cores
