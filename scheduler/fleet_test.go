package scheduler_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

var fleetEpoch = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)

// fleet is a pool in memory. It builds snapshots, and plays the appliers, the provider and the agents.
type fleet struct {
	scheduler.Snapshot
	users                map[string]scheduler.User
	hostsMade, tasksMade int
}

func cores(n int) model.Resources {
	return model.Resources{CPUs: model.CPU(n) * model.Core, Memory: model.Bytes(n) * model.GiB}
}

// newFleet returns an empty pool of one-slot hosts.
func newFleet() *fleet {
	pool := model.NewPool("linux", model.ProviderLocal)
	pool.MaxHosts, pool.Slot, pool.Policy = 100, cores(1), model.PolicyReactive
	pool.Sizes = []model.Size{{Name: "small", Resources: cores(1), Price: 0.05}}
	return &fleet{Snapshot: scheduler.Snapshot{
		Now: fleetEpoch, Pool: pool, Groups: map[string]scheduler.Group{}, RunTimes: map[string][]time.Duration{},
	}}
}

func (f *fleet) addSize(name string, resources model.Resources, price float64) {
	f.Pool.Sizes = append(f.Pool.Sizes, model.Size{Name: name, Resources: resources, Price: price})
}

func (f *fleet) ago(d time.Duration) time.Time { return f.Now.Add(-d) }

// addHost returns the new intent, which like every host returned here is valid until the next is added.
func (f *fleet) addHost(size model.Size) *record.Host {
	f.hostsMade++
	f.Hosts = append(f.Hosts, record.Host{
		ID: fmt.Sprintf("h%d", f.hostsMade), Revision: int64(f.hostsMade), Pool: f.Pool.Name, Pools: []string{f.Pool.Name},
		State: model.HostIntent, Labels: f.Pool.Labels, Size: size.Name, Capacity: size.Resources, Price: size.Price, CreatedAt: f.Now,
	})
	return &f.Hosts[len(f.Hosts)-1]
}

func (f *fleet) addIdle(idle time.Duration) *record.Host {
	host := f.addHost(f.Pool.Sizes[0])
	host.State, host.MachineID = model.HostRunning, "m-"+host.ID
	host.CreatedAt, host.LaunchedAt, host.JoinedAt, host.IdleSince = f.ago(idle+time.Minute), f.ago(idle), f.ago(idle), f.ago(idle)
	return host
}

func (f *fleet) addBusy(name string, elapsed time.Duration) *record.Host {
	host := f.addIdle(elapsed)
	host.IdleSince = time.Time{}
	host.Work = []record.Assignment{{Task: "on-" + host.ID, Name: name, Resources: f.Pool.Slot, AssignedAt: f.ago(elapsed)}}
	return host
}

// enqueue adds n copies of the task, which asks for a slot unless it says otherwise.
func (f *fleet) enqueue(n int, task scheduler.Task) {
	if task.Resources.CPUs == 0 {
		task.Resources = f.Pool.Slot
	}
	if task.ReadyAt.IsZero() {
		task.ReadyAt = f.Now
	}
	for range n {
		f.tasksMade++
		task.ID = fmt.Sprintf("t%d", f.tasksMade)
		f.Queue = append(f.Queue, task)
	}
	slices.SortStableFunc(f.Queue, func(a, b scheduler.Task) int { return b.Priority - a.Priority })
}

// taking returns a task name whose history gives this estimate.
func (f *fleet) taking(mean, deviation time.Duration) string {
	name := fmt.Sprint(mean, "±", deviation)
	f.RunTimes[name] = []time.Duration{mean - deviation, mean + deviation}
	return name
}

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

func (f *fleet) up() int { return f.countHosts(func(h *record.Host) bool { return h.State.Up() }) }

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
			f.addHost(launch.Size)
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
