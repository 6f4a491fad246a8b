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
)

func sizesOrdered(plan scheduler.Allocation) map[string]int {
	counts := map[string]int{}
	for _, launch := range plan.Launch {
		counts[launch.Size.Name] += launch.Count
	}
	return counts
}

func withGPUs(r model.Resources, n int) model.Resources {
	r.Devices = map[string]int{"gpu": n}
	return r
}

func TestReactiveOrders(t *testing.T) {
	type sizes = map[string]int
	loose := scheduler.Task{}
	for name, c := range map[string]struct {
		setUp   func(*fleet)
		order   sizes
		refusal string
	}{
		"nothing for nothing":              {func(*fleet) {}, sizes{}, ""},
		"a remainder gets a small machine": {func(f *fleet) { f.Enqueue(9, loose) }, sizes{"large": 2, "small": 1}, ""},
		"idle, booting and intent hosts are supply": {func(f *fleet) {
			f.AddIdle(0)
			f.AddHost(f.Pool.Sizes[0])
			f.AddHost(f.Pool.Sizes[0]).State = model.HostBooting
			f.Enqueue(4, loose)
		}, sizes{"small": 1}, ""},
		"closed hosts are no supply": {func(f *fleet) {
			f.AddIdle(0).Cordoned = true
			f.AddIdle(0).Draining = true
			f.AddIdle(0).State = model.HostOrphan
			f.AddIdle(0).State = model.HostDecommissioned
			f.Enqueue(1, loose)
		}, sizes{"small": 1}, ""},
		"scattered room holds no large task": {func(f *fleet) {
			for range 4 {
				f.AddBusy("", 0).Capacity = cores(4)
			}
			f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(4)}})
		}, sizes{"large": 1}, ""},
		"each host must hold its tasks": {func(f *fleet) { f.Enqueue(4, scheduler.Task{Shape: record.Shape{Resources: cores(3)}}) }, sizes{"large": 4}, ""},
		"small tasks fill the gaps": {func(f *fleet) {
			f.Enqueue(2, loose)
			f.Enqueue(2, scheduler.Task{Shape: record.Shape{Resources: cores(3)}})
		}, sizes{"large": 2}, ""},
		"memory counts": {func(f *fleet) {
			f.Enqueue(2, scheduler.Task{Shape: record.Shape{Resources: model.Resources{CPUs: model.Core, Memory: 3 * model.GiB}}})
		}, sizes{"large": 2}, ""},
		"devices count": {func(f *fleet) { f.Enqueue(3, scheduler.Task{Shape: record.Shape{Resources: withGPUs(cores(1), 1)}}) }, sizes{"gpu": 2}, ""},
		"a host with other labels is no supply": {func(f *fleet) {
			f.AddIdle(0)
			f.Pool.Labels = model.Labels{"os": "new"}
			f.Enqueue(1, scheduler.Task{Shape: record.Shape{Selector: f.Pool.Labels}})
		}, sizes{"small": 1}, ""},
		"spare comes on top of tasks":   {func(f *fleet) { f.Pool.Spare = 1; f.Enqueue(1, loose) }, sizes{"small": 2}, ""},
		"orders count toward min_hosts": {func(f *fleet) { f.Pool.MinHosts = 3; f.Enqueue(4, loose) }, sizes{"large": 1, "small": 2}, ""},
		"a deleting pool orders for tasks alone": {func(f *fleet) {
			f.Deleting, f.Pool.MinHosts, f.Pool.Spare = true, 3, 3
			f.Enqueue(1, loose)
		}, sizes{"small": 1}, ""},
		"a tight max_hosts buys large machines": {func(f *fleet) { f.Pool.MaxHosts = 1; f.Enqueue(3, loose) }, sizes{"large": 1}, ""},
		"priority gets the last place": {func(f *fleet) {
			f.Pool.MaxHosts = 1
			f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: withGPUs(cores(1), 1)}})
			f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(4), Priority: 1}})
		}, sizes{"large": 1}, "no host for 1 ready task: max_hosts 1 is reached"},
		"decommissioned hosts count toward max_hosts": {func(f *fleet) {
			f.Pool.MaxHosts = 3
			f.AddIdle(0).State = model.HostDecommissioned
			f.AddIdle(0).State = model.HostDecommissioned
			f.Enqueue(10, loose)
		}, sizes{"large": 1}, "no host for 6 ready tasks: max_hosts 3 is reached, counting 2 hosts still billed but closed to tasks"},
		"a group at its limit cannot use a free host": {func(f *fleet) {
			f.AddBusy("", 0).Groups = []model.HostGroup{{ID: "g"}}
			f.AddIdle(0)
			f.Groups["g"] = scheduler.Group{MaxHosts: 1, Hosts: 1, Unfinished: 4}
			f.Enqueue(3, scheduler.Task{Shape: record.Shape{Group: "g"}})
		}, sizes{}, "no host for 3 tasks: group g may use no more than its max_hosts of 1"},
		"a group at its limit uses its own hosts": {func(f *fleet) {
			f.AddIdle(0).Groups = []model.HostGroup{{ID: "g"}}
			f.Groups["g"] = scheduler.Group{MaxHosts: 1, Hosts: 1, Unfinished: 1}
			f.Enqueue(1, scheduler.Task{Shape: record.Shape{Group: "g"}})
		}, sizes{}, ""},
		"no size fits": {func(f *fleet) { f.Enqueue(2, scheduler.Task{Shape: record.Shape{Resources: cores(8)}}) },
			sizes{}, "no host for 2 tasks: no size holds 8 CPUs, 8GiB"},
		"no label matches": {func(f *fleet) { f.Enqueue(1, scheduler.Task{Shape: record.Shape{Selector: model.Labels{"os": "bsd"}}}) },
			sizes{}, "no host for 1 task: the pool's labels do not match the selector os=bsd"},
		"no sizes at all": {func(f *fleet) { f.Pool.Sizes, f.Pool.MinHosts = nil, 1 },
			sizes{}, "1 host short of min_hosts 1: no size holds 1 CPU, 1GiB"},
		"a static pool": {func(f *fleet) { f.Pool.Provider, f.Pool.MinHosts = model.ProviderStatic, 2; f.Enqueue(2, loose) },
			sizes{}, "no host for 2 tasks: a static pool orders none"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet()
			f.AddSize("large", cores(4), 0.17)
			f.AddSize("gpu", withGPUs(cores(2), 2), 1)
			c.setUp(f)
			plan := scheduler.Allocate(f.Snapshot)
			assert.Equal(t, c.order, sizesOrdered(plan))
			if c.refusal == "" {
				assert.Empty(t, plan.Refusals)
			} else {
				assert.Equal(t, []string{c.refusal}, plan.Refusals)
			}
		})
	}
}

func TestRefusalsAreBounded(t *testing.T) {
	f := newFleet()
	for i := range 50 {
		id := fmt.Sprint("g", i)
		f.Groups[id] = scheduler.Group{MaxHosts: 1, Hosts: 1}
		f.Enqueue(2, scheduler.Task{Shape: record.Shape{Group: id}})
	}
	refusals := scheduler.Allocate(f.Snapshot).Refusals
	require.Len(t, refusals, 6)
	assert.Equal(t, "no host for 90 other tasks: their groups' max_hosts are reached", refusals[5])
}

func TestIdleTimerFiresAtNext(t *testing.T) {
	f := newFleet()
	f.AddIdle(30 * time.Second)
	f.AddIdle(0)
	plan := f.resize()
	require.Nil(t, plan.Drawdown)
	require.Equal(t, f.Now.Add(90*time.Second), plan.Next)

	f.Now = plan.Next
	plan = f.resize()
	assert.Equal(t, &scheduler.Cap{Hosts: 1, IdleFor: 2 * time.Minute, KeepNeeded: true, Reason: "1 host reached idle_timeout 2m"}, plan.Drawdown)
	assert.Equal(t, model.HostDecommissioned, f.host("h1").State)
	assert.Equal(t, f.Now.Add(30*time.Second), plan.Next)
}

func TestNoHostIsKeptForTasksBehindALimit(t *testing.T) {
	for _, policy := range []model.Policy{model.PolicyReactive, model.PolicyUtilization} {
		f := newFleet()
		f.Pool.Policy = policy
		f.Groups["g"] = scheduler.Group{MaxHosts: 1}
		f.AddIdle(time.Hour)
		f.AddIdle(time.Hour)
		f.Enqueue(5, scheduler.Task{Shape: record.Shape{Group: "g"}})
		f.start()
		assert.Empty(t, f.resize().Launch, policy)
		assert.Equal(t, 1, f.up(), policy)
	}
}

func TestSparesDoNotHoldAPoolAboveMaxHosts(t *testing.T) {
	f := newFleet()
	f.Pool.Spare, f.Pool.MaxHosts = 5, 2
	for range 5 {
		f.AddIdle(time.Hour)
	}
	f.resize()
	assert.Equal(t, 2, f.up())
}

func TestAFailedBootIsOrderedAgain(t *testing.T) {
	f := newFleet()
	f.Enqueue(2, scheduler.Task{})
	require.Equal(t, 2, hostsOrdered(f.resize()))
	f.host("h1").State = model.HostDecommissioned
	assert.Equal(t, 1, hostsOrdered(f.resize()))
}

// crowdedFleet has 10,000 hosts, half of them busy, and 100,000 tasks of eight shapes that alternate.
func crowdedFleet(groups int) *fleet {
	f := newFleet()
	f.Pool.MaxHosts, f.Pool.Sizes[0].Resources = 20_000, cores(4)
	f.AddSize("large", cores(16), 0.18)
	name := f.Taking(20*time.Minute, time.Minute)
	for i := range 5_000 {
		f.AddIdle(time.Duration(i*7919%600) * time.Second)
		f.AddBusy(name, time.Minute)
	}
	for i := range 100_000 {
		task := scheduler.Task{Name: name, ReadyAt: f.Now, Shape: record.Shape{Resources: cores(1 + i%8)}}
		if groups > 0 {
			task.Group = fmt.Sprint("g", i%groups)
			f.Groups[task.Group] = scheduler.Group{MaxHosts: 2, Unfinished: 1}
		}
		f.Queue = append(f.Queue, task)
	}
	return f
}

func BenchmarkAllocate(b *testing.B) {
	small := newFleet()
	for range 10 {
		small.AddBusy("", time.Minute)
		small.AddIdle(time.Minute)
	}
	small.Enqueue(3, scheduler.Task{})
	for _, c := range []struct {
		name  string
		fleet *fleet
	}{{"20 hosts", small}, {"10000 hosts", crowdedFleet(0)}, {"10000 hosts and groups", crowdedFleet(10_000)}} {
		for _, policy := range []model.Policy{model.PolicyReactive, model.PolicyUtilization} {
			b.Run(c.name+"/"+string(policy), func(b *testing.B) {
				c.fleet.Pool.Policy = policy
				b.ReportAllocs()
				for b.Loop() {
					scheduler.Allocate(c.fleet.Snapshot)
				}
			})
		}
	}
}

func BenchmarkDrawdown(b *testing.B) {
	f := crowdedFleet(0)
	for b.Loop() {
		scheduler.Drawdown(f.Snapshot, scheduler.Cap{})
	}
}
