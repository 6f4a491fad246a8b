package scheduler

import (
	"fmt"
	"math"
	"time"
)

// Dependent is a blocked task whose dependencies are all running.
type Dependent struct {
	Slots   float64
	Parents []Parent
}

// Parent is a running task that others wait for.
type Parent struct {
	ID    string
	Since time.Time
	Runs  []time.Duration // of its name
	Frees float64         // the slots that it holds in this pool
}

// forecast makes the least waste that it can: host time that runs no task, plus wait_price times all waiting.
type forecast struct {
	outlook        Outlook
	forDependents  int
	queued, served float64 // slots waiting, and those of them that get room
}

func (f *forecast) want(s *Snapshot, d *demand) {
	if s.Memory != nil && !s.Deleting {
		f.outlook = s.Memory.Outlook
	}
	if s.Pool.SingleUse {
		f.served = math.MaxInt32 // no busy host will ever take another task
	} else if len(s.Queue) > 0 {
		b, step := newBacklog(s), slotsPerHost(&s.Pool)
		for launches := 0; b.room < b.slots && launches < s.Pool.MaxHosts && b.worthLaunching(step, s.Pool.WaitPrice); launches++ {
			b.addRoom(step, b.boot)
		}
		f.queued, f.served = b.slots, b.room
		if b.room < b.slots && b.worthLaunching(step, s.Pool.WaitPrice) {
			f.served = b.slots // so that what max_hosts holds back is shown as that
		}
	}
	var ahead float64
	if f.outlook.Launch > 0 {
		ahead = float64(f.outlook.Launch) - runningSlots(s)
	}
	taken := wantFront(s, d, max(f.served, ahead))
	f.forDependents = dependentSlots(s)
	d.spare = max(int(ahead-taken+roundingSlack), f.forDependents)
	d.keep = f.outlook.Keep
}

func runningSlots(s *Snapshot) (slots float64) {
	for i := range s.Hosts {
		for j := range s.Hosts[i].Work {
			slots += slotsOf(s.Hosts[i].Work[j].Resources, &s.Pool)
		}
	}
	return slots
}

// wantFront wants room for so many slots of the queue, and for every task that has waited twice as long as was worth
// it, so that a wrong forecast starves nobody. It returns the slots wanted.
func wantFront(s *Snapshot, d *demand, slots float64) (taken float64) {
	overdue := s.Now.Add(-time.Duration(2 * patience(s) * float64(time.Second)))
	for _, batch := range d.batches {
		batch.wanted = min(len(batch.tasks), max(int(math.Ceil((slots-taken)/batch.shape.slots-roundingSlack)), 0))
		for i := batch.wanted; i < len(batch.tasks); i++ {
			if batch.tasks[i].ReadyAt.Before(overdue) {
				batch.wanted = i + 1
			}
		}
		taken += float64(batch.wanted) * batch.shape.slots
	}
	return taken
}

// dependentSlots is the room, beyond what their parents leave, for the tasks that are likely to be ready within a boot.
func dependentSlots(s *Snapshot) int {
	if len(s.Dependents) == 0 {
		return 0
	}
	var slots float64
	leaving := map[string]bool{}
	for _, dependent := range s.Dependents {
		chance := 1.0
		for _, parent := range dependent.Parents {
			chance *= chancesOf(parent.Runs, s.Now.Sub(parent.Since), [4]float64{s.Memory.boot().Seconds()})[0]
		}
		// Being right spares a boot's wait, and being wrong wastes a boot.
		if chance*s.Pool.WaitPrice <= 1-chance {
			continue
		}
		slots += dependent.Slots
		for _, parent := range dependent.Parents {
			if !leaving[parent.ID] && !s.Pool.SingleUse {
				slots, leaving[parent.ID] = slots-parent.Frees, true
			}
		}
	}
	return max(int(math.Ceil(slots-roundingSlack)), 0)
}

func aBoot(m *Memory) string {
	if m == nil || m.Boot == 0 {
		return "an assumed boot of " + spanOf(defaultBoot)
	}
	return "a boot of " + spanOf(m.Boot)
}

func (f *forecast) orderReason(s *Snapshot, tasks int) string {
	return fmt.Sprintf("%s would wait too long for a busy host: at wait_price %g, %s is worth a wait of %s",
		countOf(tasks, "ready task"), s.Pool.WaitPrice, aBoot(s.Memory), spanOf(time.Duration(patience(s)*float64(time.Second))))
}

func (f *forecast) spareReason(s *Snapshot, short int) string {
	if f.forDependents > 0 {
		return fmt.Sprintf("blocked tasks are likely to need %s within %s", countOf(f.forDependents, "more slot"), aBoot(s.Memory))
	}
	return fmt.Sprintf("the forecast wants %s in all, %d more than there are: at wait_price %g, the waiting that they save outweighs their idle time",
		countOf(f.outlook.Launch, "slot"), short, s.Pool.WaitPrice)
}

// surplus lets every host go that nothing needs. Until there is history to go by, idle_timeout decides instead.
func (f *forecast) surplus(p *packing) *Cap {
	if !p.s.Memory.warm() || p.census.up == p.census.busy+p.census.starting {
		return nil
	}
	o := &f.outlook
	return &Cap{Hosts: p.s.minHosts(), KeepNeeded: true, Reason: fmt.Sprintf(
		"the forecast keeps %s; another host has a %.0f%% chance of being wanted within %.0f s, and would save %.0f host-seconds but cost %.0f",
		countOf(o.Keep, "spare slot"), 100*o.Chance, o.Horizon, o.Saves, o.Costs)}
}

// recheck is when the forecast may have changed though nothing has happened.
func (f *forecast) recheck(p *packing) time.Time {
	s := p.s
	if f.served < f.queued || len(s.Dependents) > 0 || p.census.up > p.census.busy+p.census.starting && s.Memory.warm() {
		// The interval serves a pool that boots slowly.
		if soon := max(s.Memory.boot()/6, time.Second); soon < 15*time.Second {
			return s.Now.Add(soon)
		}
	}
	if s.Memory != nil && s.Memory.BurstsSeen > 0 && s.Now.Sub(s.Memory.LastArrival) < quietAfter {
		return lastOf(s.Memory.At.Add(quietPeriod), s.Now.Add(time.Second))
	}
	return time.Time{}
}
