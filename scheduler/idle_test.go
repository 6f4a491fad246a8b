package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// newLab returns a static pool with one machine of that many cores.
func newLab(size int, templates ...model.IdleTemplate) (*fleet, *record.Host) {
	f := newFleet()
	f.Pool.Provider, f.Pool.IdleTasks = model.ProviderStatic, templates
	host := f.AddIdle(time.Hour)
	host.Physical, host.Capacity = true, cores(size)
	return f, host
}

func runIdle(host *record.Host, sizes ...int) {
	for _, size := range sizes {
		id := fmt.Sprintf("idle%d", len(host.Work)+1)
		host.Work = append(host.Work, record.Assignment{Task: id, Idle: true, Resources: cores(size)})
	}
}

func (f *fleet) idlePlan() scheduler.IdlePlan {
	in := scheduler.IdleInput{Now: f.Now, Pool: f.Pool.Name, Hosts: f.Hosts, Pools: map[string]*model.Pool{f.Pool.Name: &f.Pool}}
	for _, lane := range f.dispatchInput(1).Lanes {
		in.Waiting = append(in.Waiting, lane.Tasks[0])
	}
	return scheduler.IdleSubmit(in)
}

func (f *fleet) idleOrders() (names []string) {
	for _, order := range f.idlePlan().Orders {
		names = append(names, order.Template.Name)
	}
	return names
}

func TestUserWorkComesBeforeOlderIdleWork(t *testing.T) {
	f, _ := newLab(2)
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{ForHost: "h1"}})
	assert.Equal(t, []string{"1:h1"}, f.placed())
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{Priority: -5}})
	assert.Equal(t, []string{"2:h1"}, f.placed())
}

func TestFreeRoomIsUsedBeforeIdleWorkIsStopped(t *testing.T) {
	f, host := newLab(1)
	runIdle(host, 1)
	f.AddIdle(time.Hour).Capacity = cores(8)
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(8)}})
	f.Enqueue(1, scheduler.Task{})
	assert.Equal(t, []string{"1:h2", "2:h1"}, f.placed())
	f.Queue = f.Queue[1:]
	assert.Equal(t, []string{"2:h2"}, f.placed())
}

func TestPreemptionFreesCoresAndNoMoreThanNeeded(t *testing.T) {
	f, host := newLab(8)
	runIdle(host, 4, 2, 1)
	for need, want := range map[int][]string{1: nil, 2: {"idle3"}, 3: {"idle2"}, 4: {"idle2", "idle3"}, 5: {"idle1"}, 8: {"idle1", "idle2", "idle3"}} {
		grant, ok := scheduler.Admit(host, &scheduler.Task{Shape: record.Shape{Pool: f.Pool.Name, Resources: cores(need)}}, scheduler.Group{})
		require.True(t, ok)
		assert.Equal(t, want, grant.Preempt, "%d cores", need)
	}
}

func TestEveryVictimIsNeeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, host := newLab(16)
		runIdle(host, rapid.SliceOfN(rapid.IntRange(1, 4), 0, 4).Draw(t, "idle")...)
		task := &scheduler.Task{Shape: record.Shape{Pool: f.Pool.Name, Resources: cores(1 + drawUpTo(t, "need", 15))}}
		grant, ok := scheduler.Admit(host, task, scheduler.Group{})
		require.True(t, ok)
		sizes, room := map[string]model.Resources{}, host.Free()
		for _, work := range host.Work {
			sizes[work.Task] = work.Resources
		}
		for _, id := range grant.Preempt {
			room = room.Plus(sizes[id])
		}
		require.True(t, room.Holds(task.Resources))
		for _, id := range grant.Preempt {
			require.False(t, room.Minus(sizes[id]).Holds(task.Resources))
		}
	})
}

func TestANetworkBootedMachineTakesOneTaskWithAKernel(t *testing.T) {
	f, host := newLab(8)
	host.MAC = "52:54:00:00:00:01"
	f.Enqueue(1, scheduler.Task{})
	f.Enqueue(2, scheduler.Task{Kernel: scheduler.OwnKernel})
	assert.Equal(t, []string{"2:h1"}, f.placed())
	host.MAC = ""
	assert.Equal(t, []string{"1:h1"}, f.placed())
}

func TestIdleTemplatesTakeTurns(t *testing.T) {
	f, host := newLab(2, model.IdleTemplate{Name: "a"}, model.IdleTemplate{Name: "b"}, model.IdleTemplate{Name: "c"},
		model.IdleTemplate{Name: "gpu", Selector: model.Labels{"gpu": "yes"}}, model.IdleTemplate{Name: "huge", Resources: cores(3)})
	assert.Equal(t, []string{"a", "b"}, f.idleOrders())

	host.IdleRuns = []model.IdleRun{{Pool: "linux", Template: "a", QueuedAt: f.Ago(2)}, {Pool: "linux", Template: "b", QueuedAt: f.Ago(1), Task: "t9"}}
	assert.Equal(t, []string{"c"}, f.idleOrders(), "b is still queued, and holds its room")
}

func TestATemplateRestsAfterItsRunAndLongerAfterFailures(t *testing.T) {
	f, host := newLab(1, model.IdleTemplate{Name: "soak", Cooldown: model.Duration(15 * time.Second)})
	for failures, rest := range map[int]time.Duration{0: 15 * time.Second, 1: 15 * time.Second, 3: 40 * time.Second, 99: time.Hour} {
		host.IdleRuns = []model.IdleRun{{Pool: "linux", Template: "soak", EndedAt: f.Now, Failures: failures}}
		plan := f.idlePlan()
		assert.Empty(t, plan.Orders)
		assert.Equal(t, f.Now.Add(rest), plan.Next, "%d failures", failures)
	}
	f.Now = f.Now.Add(time.Hour)
	assert.Equal(t, []string{"soak"}, f.idleOrders())
}

func TestOnlyAPhysicalMachineThatNoUserWantsGetsIdleWork(t *testing.T) {
	for name, change := range map[string]func(*fleet, *record.Host){
		"cloud":       func(_ *fleet, h *record.Host) { h.Physical = false },
		"cordoned":    func(_ *fleet, h *record.Host) { h.Cordoned = true },
		"quarantined": func(_ *fleet, h *record.Host) { h.State = model.HostQuarantined },
		"busy":        func(_ *fleet, h *record.Host) { h.Work = []record.Assignment{{Resources: cores(1)}} },
		"wanted":      func(f *fleet, _ *record.Host) { f.Enqueue(1, scheduler.Task{}) },
	} {
		f, host := newLab(4, model.IdleTemplate{Name: "soak"})
		f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(64)}})
		require.NotEmpty(t, f.idleOrders(), "a task that the machine cannot run does not keep it idle")
		change(f, host)
		assert.Empty(t, f.idleOrders(), name)
	}
}

func TestTheTaskOfARemovedTemplateIsCancelled(t *testing.T) {
	f, host := newLab(1)
	host.IdleRuns = []model.IdleRun{{Pool: "linux", Template: "gone", Task: "t7"}}
	assert.Equal(t, []scheduler.IdleCancel{{Task: "t7", Reason: "its template has been removed"}}, f.idlePlan().Cancel)
}

func TestIdleWorkThatIsStillBootingGivesWay(t *testing.T) {
	f, host := newLab(8)
	host.MAC, host.State = "52:54:00:00:00:01", model.HostBooting
	f.Enqueue(1, scheduler.Task{Kernel: scheduler.PoolKernel})
	assert.Empty(t, f.placed())
	runIdle(host, 8)
	assert.Equal(t, []string{"1:h1"}, f.placed())
}
