package scheduler_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/scheduler/internal/pooltest"
)

func TestANewcomerGetsTheNextFreeSlot(t *testing.T) {
	f := newFleet()
	f.AddIdle(0)
	f.Users = map[string]scheduler.User{"flood": {Running: 1}}
	f.Enqueue(1000, scheduler.Task{Shape: record.Shape{User: "flood"}})
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "new"}})
	assert.Equal(t, []string{"1001:h1"}, f.placed())
}

func TestPriorityOutranksShares(t *testing.T) {
	f := newFleet()
	f.AddIdle(0)
	f.Users = map[string]scheduler.User{"heavy": {Used: 1e6}}
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "light"}})
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "heavy", Priority: 1}})
	assert.Equal(t, []string{"2:h1"}, f.placed())
}

func TestSlotsThatComeFreeTogetherAreShared(t *testing.T) {
	f := newFleet()
	f.AddIdle(0).Capacity = cores(4)
	f.Users = map[string]scheduler.User{"ann": {Weight: 3}}
	f.Enqueue(4, scheduler.Task{Shape: record.Shape{User: "ann"}})
	f.Enqueue(4, scheduler.Task{Shape: record.Shape{User: "bo"}})
	assert.Equal(t, []string{"1:h1", "5:h1", "2:h1", "3:h1"}, f.placed())
}

func TestAUserAtTheirLimitWaitsInOrder(t *testing.T) {
	f := newFleet()
	f.AddIdle(0).Capacity = cores(8)
	f.Users = map[string]scheduler.User{"ann": {MaxSlots: 3, Running: 1}}
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "ann", Slots: 1}})
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "ann", Slots: 2, Resources: cores(2)}})
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "ann", Slots: 1}})
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "bo", Slots: 1}})
	assert.Equal(t, []string{"4:h1", "1:h1"}, f.placed())
	assert.Equal(t, []scheduler.Task{f.Queue[0], f.Queue[3]}, scheduler.WithinLimits(f.Queue, f.Users), "what is held back is no demand")
}

type contender struct {
	weight float64
	takes  time.Duration
}

// slotTime runs users with endless backlogs on a few slots for a day, and returns the slot time that each had.
func slotTime(slots int, contenders map[string]contender) map[string]float64 {
	type run struct {
		user string
		ends time.Time
	}
	f, had := newFleet(), map[string]float64{}
	f.Users = map[string]scheduler.User{}
	var owners []string
	for _, name := range []string{"ann", "bo"} {
		f.Users[name] = scheduler.User{Weight: contenders[name].weight}
		f.Enqueue(slots, scheduler.Task{Shape: record.Shape{User: name}})
		owners = append(owners, slices.Repeat([]string{name}, slots)...)
	}
	host := f.AddIdle(0)
	var running []run
	for ; f.Now.Before(pooltest.Epoch.Add(24 * time.Hour)); f.Now = f.Now.Add(time.Minute) {
		running = slices.DeleteFunc(running, func(r run) bool { return !r.ends.After(f.Now) })
		for name, user := range f.Users {
			user.Used, user.Running = scheduler.UsageAfter(user.Used, user.Running, time.Minute), 0
			for _, r := range running {
				if r.user == name {
					user.Running++
				}
			}
			f.Users[name] = user
		}
		host.Capacity = cores(slots - len(running))
		for _, p := range scheduler.Dispatch(f.dispatchInput(slots)).Placements {
			name := owners[taskNumber(p.Task)-1]
			running, had[name] = append(running, run{name, f.Now.Add(contenders[name].takes)}), had[name]+contenders[name].takes.Minutes()
			user := f.Users[name]
			user.Running++
			f.Users[name] = user
		}
	}
	return had
}

func TestSlotTimeFollowsWeightsAndNotTaskLength(t *testing.T) {
	for _, slots := range []int{1, 4, 16} {
		had := slotTime(slots, map[string]contender{"ann": {1, time.Minute}, "bo": {1, 10 * time.Minute}})
		assert.InEpsilon(t, 1, had["ann"]/had["bo"], 0.1, "tasks of 1 and 10 minutes on %d slots", slots)

		had = slotTime(slots, map[string]contender{"ann": {3, time.Minute}, "bo": {1, time.Minute}})
		assert.InEpsilon(t, 3, had["ann"]/had["bo"], 0.1, "weights 3 and 1 on %d slots", slots)
	}
}

func TestATaskThatCanNeverRunDoesNotBlockItsUser(t *testing.T) {
	f := newFleet()
	f.AddIdle(0).Capacity = cores(8)
	f.Users = map[string]scheduler.User{"ann": {MaxSlots: 2, Running: 1}}
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "ann", Slots: 4, Resources: cores(4)}})
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "ann", Slots: 2, Resources: cores(2), Selector: map[string]string{"disk": "typo"}}})
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{User: "ann", Slots: 1}})
	assert.Equal(t, []string{"3:h1"}, f.placed())
	assert.Equal(t, f.Queue[2:], scheduler.WithinLimits(scheduler.Runnable(f.Queue, f.Hosts, &f.Pool), f.Users))
}
