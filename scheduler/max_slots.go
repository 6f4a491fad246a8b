package scheduler

import (
	"math"
	"slices"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/numa"
)

// Sums of fractional slots are not exact.
const slotTolerance = 1e-6

// HasRoomFor reports whether the user's limit allows so many more slots.
func (u *User) HasRoomFor(slots float64) bool {
	return u.MaxSlots == 0 || u.Running+slots <= u.MaxSlots+slotTolerance
}

// withNothingRunning returns the user as they will be once their tasks have ended.
func (u *User) withNothingRunning() *User { return &User{MaxSlots: u.MaxSlots} }

// Constrain returns the task with its SlotsLeft set, if it needs one. It does not modify the task.
func (u *User) Constrain(task *Task) *Task {
	if u.MaxSlots == 0 || !task.chargeDependsOnHost() {
		return task
	}
	constrained := *task
	constrained.SlotsLeft = max(u.MaxSlots-u.Running, slotTolerance)
	return &constrained
}

// chargeDependsOnHost reports whether the task may be given whole zones or a whole machine.
func (t *Task) chargeDependsOnHost() bool { return t.Pin == model.PinExclusive || t.Kernel != NoKernel }

func (t *Task) allows(slots float64) bool {
	return t.SlotsLeft == 0 || slots <= t.SlotsLeft+slotTolerance
}

// slotsOf returns what the task's user is charged if it is given so much.
func (t *Task) slotsOf(given model.Resources) float64 {
	if t.Resources.Holds(given) {
		return t.Slots
	}
	return max(t.Slots, given.Slots(t.Slot))
}

// slotsIn returns the charge for the zones that an exclusive task would get.
func (t *Task) slotsIn(zones *numa.Ledger, capacity model.Resources) float64 {
	_, taken, _ := zones.FitSpanning(new(t.request()))
	return t.slotsOf(clamp(taken, capacity))
}

// slotsOnEmpty returns the charge on an empty machine with a resident agent.
func (t *Task) slotsOnEmpty(topology *model.Topology, capacity model.Resources) float64 {
	if t.Pin != model.PinExclusive {
		return t.Slots
	}
	return t.slotsIn(new(numa.New(topology, nil, nil)), capacity)
}

// slotsOn returns the charge on the host if it ran nothing else.
func (t *Task) slotsOn(host *record.Host) float64 {
	switch {
	case host.Kind().BootsPerTask:
		return t.slotsOf(host.Capacity)
	case host.Report != nil:
		return t.slotsOnEmpty(&host.Report.Topology, host.Capacity)
	}
	return t.Slots
}

// slotsFor returns the charge for a task that fits here now. Where the host chooses zones, it is for those that the
// scheduler would choose.
func (c *candidate) slotsFor(task *Task) float64 {
	if task.Pin == model.PinExclusive && c.host.Report != nil && !c.kind.BootsPerTask {
		return task.slotsIn(c.ledgerWithout(c.victims(task)), c.host.Capacity)
	}
	return task.slotsOn(c.host)
}

func (c *candidate) withinLimit(task *Task) bool {
	return task.SlotsLeft == 0 || task.allows(c.slotsFor(task))
}

// Supply is where tasks could run: on hosts, and on the sizes that a pool launches. Any field may be empty.
type Supply struct {
	Hosts   []record.Host
	Pool    *model.Pool
	Layouts map[string]*model.Topology
}

// LeastSlots returns the smallest charge for the task on any host or size that could run it. If there is none, it
// returns what the task asks for.
func (s Supply) LeastSlots(task Task) float64 {
	if !task.chargeDependsOnHost() {
		return task.Slots
	}
	task.SlotsLeft = 0
	least := math.Inf(1)
	for i := range s.Hosts {
		// Until a host has reported its zones, its size stands for it.
		host := &s.Hosts[i]
		if known := host.Report != nil || task.Pin != model.PinExclusive; known && CouldRun(host, &task) {
			least = min(least, task.slotsOn(host))
		}
	}
	if s.Pool != nil && task.Kernel != OwnKernel && s.Pool.Labels.Match(task.Selector) {
		for i := range s.Pool.Sizes {
			if size := &s.Pool.Sizes[i]; SizeHolds(size, s.Layouts[size.Name], task.Pin, task.Resources) {
				least = min(least, task.slotsOnEmpty(layoutOf(size, s.Layouts[size.Name]), size.Resources))
			}
		}
	}
	if math.IsInf(least, 1) {
		return task.Slots
	}
	return least
}

// WithinLimits returns the queue without the tasks that their users' max_slots hold back, so that no host is ordered
// for those. It counts each task at its smallest charge, and sets the SlotsLeft of those that it keeps.
func (s Supply) WithinLimits(queue []Task, users map[string]User) []Task {
	limited := map[string]*User{}
	for name, user := range users {
		if user.MaxSlots > 0 {
			limited[name] = &user
		}
	}
	if len(limited) == 0 {
		return queue
	}
	within, charges := slices.Grow([]Task{}, len(queue)), map[string]float64{}
	for i := range queue {
		task, counted := &queue[i], limited[queue[i].User]
		if counted == nil {
			within = append(within, *task)
			continue
		}
		slots := task.Slots
		if task.chargeDependsOnHost() {
			shape := task.Key()
			if slots = charges[shape]; slots == 0 {
				slots = s.LeastSlots(*task)
				charges[shape] = slots
			}
		}
		if counted.HasRoomFor(slots) {
			within = append(within, *new(users[task.User]).Constrain(task))
		}
		// A task that does not fit now is counted too, since it holds back those behind it.
		if counted.withNothingRunning().HasRoomFor(slots) {
			counted.Running += slots
		}
	}
	return within
}

// WithinLimits is Supply.WithinLimits for a caller that knows no hosts, and counts each task at what it asks for.
func WithinLimits(queue []Task, users map[string]User) []Task {
	return Supply{}.WithinLimits(queue, users)
}
