package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/scheduler"
)

func (f *fleet) overflowing() (numbers []int) {
	tasks, _ := scheduler.Overflow(f.Snapshot)
	for _, task := range tasks {
		numbers = append(numbers, taskNumber(task.ID))
	}
	return numbers
}

func TestOnlyWhatFreeAndIdleRoomCannotHoldOverflows(t *testing.T) {
	f, host := newLab(2)
	runIdle(host, 1)
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(64)}})
	f.Enqueue(3, scheduler.Task{ReadyAt: f.Ago(time.Hour)})
	f.Enqueue(1, scheduler.Task{Kernel: scheduler.OwnKernel})
	assert.Equal(t, []int{1, 4}, f.overflowing())
}

func TestTasksThatWillStartSoonWaitForAMachine(t *testing.T) {
	f, host := newLab(1)
	short := f.Taking(25*time.Second, 0)
	host.Work = []record.Assignment{{Name: short, Resources: cores(1), AssignedAt: f.Ago(20 * time.Second)}}
	f.Enqueue(5, scheduler.Task{Name: short})
	assert.Equal(t, []int{4, 5}, f.overflowing(), "the first three start after 5, 30 and 55 s")
	_, next := scheduler.Overflow(f.Snapshot)
	assert.Equal(t, f.Now.Add(time.Minute), next)

	host.Work[0].AssignedAt = f.Ago(time.Hour)
	assert.Equal(t, []int{1, 2, 3, 4, 5}, f.overflowing(), "a task far past its estimate is not about to end")
}

func TestDispatchUsesPhysicalRoomBeforeTheOverflowPool(t *testing.T) {
	f, host := newLab(1)
	runIdle(host, 1)
	f.AddIdle(0).Pools = []string{"cloud"}
	f.Enqueue(3, scheduler.Task{Overflow: "cloud"})
	assert.Equal(t, []string{"1:h1", "2:h2"}, f.placed())
}
