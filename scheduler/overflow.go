package scheduler

import (
	"container/heap"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/forecast"
)

// Overflow returns the tasks of a static pool that its machines cannot start within overflow_wait of their being
// ready. They are demand on its overflow pool. next is when another may become so.
//
// It plays the queue forward on the machines, by the run times that it expects. Idle work counts as room.
func Overflow(s Snapshot) (tasks []Task, next time.Time) {
	ahead := newLookahead(&s)
	for i := range s.Queue {
		task := &s.Queue[i]
		deadline := task.ReadyAt.Add(s.Pool.OverflowWait.Std())
		switch starts := ahead.start(task, lastOf(deadline, s.Now)); {
		case starts.IsZero() && task.Kernel != OwnKernel:
			tasks = append(tasks, *task)
		case starts.After(s.Now):
			next = SoonerOf(next, deadline)
		}
	}
	return tasks, next
}

// Runnable returns the tasks of a static pool that one of its machines, or a size of its overflow pool, could hold.
func Runnable(queue []Task, hosts []record.Host, overflow *model.Pool) []Task {
	var last *Task
	var runnable []Task
	for i, possible := 0, false; i < len(queue); i++ {
		if task := &queue[i]; last == nil || !sameNeeds(last, task) {
			last, possible = task, Launchable(task, overflow) || slices.ContainsFunc(hosts, func(h record.Host) bool {
				return CouldRun(&h, task)
			})
		}
		if possible {
			runnable = append(runnable, queue[i])
		}
	}
	return runnable
}

// lookahead simulates a static pool's machines forward in time.
type lookahead struct {
	began, clock time.Time
	hosts        []candidate
	endings      minHeap[ending]
	estimates    forecast.Estimator
	// unplaced is the last task that could not start before its deadline, unplacedUntil. Tasks like it skip the search.
	unplaced      *Task
	unplacedUntil time.Time
}

type ending struct {
	at    time.Time
	host  *candidate
	frees model.Resources
}

func newLookahead(s *Snapshot) *lookahead {
	l := &lookahead{began: s.Now, clock: s.Now, estimates: forecast.NewEstimator(s.RunTimes), hosts: make([]candidate, 0, len(s.Hosts))}
	l.endings.compare = func(a, b ending) int { return a.at.Compare(b.at) }
	for i := range s.Hosts {
		host := &s.Hosts[i]
		if !willTakeWork(host) {
			continue
		}
		l.hosts = append(l.hosts, newCandidate(host))
		for _, work := range host.Work {
			// A task past its estimate says nothing of when it will end.
			if ends := work.AssignedAt.Add(l.estimates.Of(work.Name).Mean); !work.Idle && ends.After(s.Now) {
				heap.Push(&l.endings, ending{at: ends, host: &l.hosts[len(l.hosts)-1], frees: work.Resources})
			}
		}
	}
	return l
}

// start returns when the task would start, or zero if that is after the deadline.
func (l *lookahead) start(task *Task, deadline time.Time) time.Time {
	alike := l.unplaced != nil && sameNeeds(l.unplaced, task)
	if l.clock.After(deadline) || alike && (l.endings.Len() == 0 || !deadline.After(l.unplacedUntil) || l.endings.items[0].at.After(deadline)) {
		return time.Time{}
	}
	fits := func(c *candidate) bool {
		return c.hasRoom(task) && c.suits(task, Group{}) && l.zonesAllow(c, task)
	}
	var host *candidate
	for i := 0; i < len(l.hosts) && host == nil; i++ {
		if fits(&l.hosts[i]) {
			host = &l.hosts[i]
		}
	}
	// Waiting for a task that no machine could hold would move the clock on for those behind it.
	possible := host != nil || slices.ContainsFunc(l.hosts, func(c candidate) bool { return CouldHold(c.host, task) && c.suits(task, Group{}) })
	for host == nil && possible && l.endings.Len() > 0 && !l.endings.items[0].at.After(deadline) {
		end := heap.Pop(&l.endings).(ending)
		l.clock, end.host.available, l.unplaced = end.at, end.host.available.Plus(end.frees), nil
		end.host.places++
		if fits(end.host) {
			host = end.host
		}
	}
	if host == nil {
		l.unplaced, l.unplacedUntil = task, deadline
		return time.Time{}
	}
	charge := chargeOf(host.host, task.Pin, task.Resources, nil)
	if l.clock.Equal(l.began) {
		charge = host.take(task).Charge
	} else {
		host.available = host.available.Minus(charge)
		host.places--
	}
	heap.Push(&l.endings, ending{at: l.clock.Add(l.estimates.Of(task.Name).Mean), host: host, frees: charge})
	return l.clock
}

// zonesAllow checks the task's pin against the machine's zones as they are now. For a later time it checks only that
// the empty machine could hold the pin.
func (l *lookahead) zonesAllow(c *candidate, task *Task) bool {
	if l.clock.After(l.began) {
		return CouldHold(c.host, task)
	}
	_, fits := c.zonesFit(task)
	return fits && c.withinLimit(task)
}

// sameNeeds reports whether the same machines can run both tasks.
func sameNeeds(a, b *Task) bool {
	needs := requirementsOf(a)
	return a.Kernel == b.Kernel && (a.Group == "") == (b.Group == "") && needs.sameAs(b)
}
