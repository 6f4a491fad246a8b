package scheduler_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func (f *fleet) addNetworkBooted(size int) {
	host := f.AddIdle(0)
	host.Physical, host.MAC, host.Capacity = true, "mac-"+host.ID, cores(size)
}

func annsTask(kernel scheduler.Kernel, pin model.Pin) scheduler.Task {
	return scheduler.Task{Shape: record.Shape{User: "ann", Slots: 1, Pin: pin}, Kernel: kernel, Slot: cores(1)}
}

func TestAWholeMachineCountsTowardMaxSlots(t *testing.T) {
	f := newFleet()
	f.Users = map[string]scheduler.User{"ann": {MaxSlots: 3}}
	f.addNetworkBooted(64)
	f.AddIdle(0)
	f.Enqueue(2, annsTask(scheduler.OwnKernel, model.PinNone))
	f.Enqueue(1, annsTask(scheduler.NoKernel, model.PinNone))
	assert.Equal(t, []string{"3:h2"}, f.placed(), "what can never run holds nothing back")

	f.addNetworkBooted(2)
	f.addNetworkBooted(2)
	assert.Equal(t, []string{"1:h3"}, f.placed(), "the second waits for the first, and keeps its turn")
}

func TestAHostThatIsOverTheLimitIsNotReserved(t *testing.T) {
	f := newFleet()
	f.Users = map[string]scheduler.User{"ann": {MaxSlots: 2}}
	host := f.AddBusy("build", 0)
	host.Capacity = cores(8)
	withZones(host, 1, model.ZoneChoiceScheduler)
	f.Enqueue(1, annsTask(scheduler.NoKernel, model.PinExclusive))
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "bo"}})
	assert.Equal(t, []string{"2:h1"}, f.placed())
}

func TestSizingKeepsToSizesWithinMaxSlots(t *testing.T) {
	f := newFleet()
	f.Pool.Sizes = []model.Size{{Name: "cheap", Resources: cores(8), Price: 0.01}, {Name: "pair", Resources: cores(2), Price: 1}}
	withZones(f.AddIdle(0), 1, model.ZoneChoiceScheduler)
	f.Enqueue(5, annsTask(scheduler.NoKernel, model.PinExclusive))
	f.Queue = scheduler.Supply{Hosts: f.Hosts, Pool: &f.Pool}.WithinLimits(f.Queue, map[string]scheduler.User{"ann": {MaxSlots: 5}})
	launches := scheduler.Allocate(f.Snapshot).Launch
	require.Len(t, launches, 1)
	assert.Equal(t, []any{"pair", 2}, []any{launches[0].Size.Name, launches[0].Count})
}

func TestATaskOverflowsFromMachinesThatAreOverTheLimit(t *testing.T) {
	f, overflow := newFleet(), newFleet().Pool
	f.addNetworkBooted(64)
	f.Enqueue(1, annsTask(scheduler.PoolKernel, model.PinNone))
	f.Queue = scheduler.Supply{Hosts: f.Hosts, Pool: &overflow}.WithinLimits(f.Queue, map[string]scheduler.User{"ann": {MaxSlots: 2}})
	tasks, _ := scheduler.Overflow(f.Snapshot)
	assert.Len(t, tasks, 1)
}
