package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// WhyQueued explains a queued task. overflow is the pool that its own overflows into, or nil.
func WhyQueued(q, overflow *Inquiry, stored *record.Task, task *Task) []model.Reason {
	if task.ForHost != "" {
		return sentences(because("it is idle work for %s, and starts once that host has room that no user's task wants", task.ForHost))
	}
	user := q.Users[task.User]
	main := explain(task, q.Groups[task.Group], user, &q.Pool, q.Hosts, q.Trouble.Shortfall)
	if !user.mayRun(task) {
		return sentences(main)
	}
	if user.MaxSlots > 0 && !q.holds(task) && (overflow == nil || !overflow.holds(task)) && main.Setting != "sizes" {
		return sentences(overLimit(because("older tasks of %s take up what is left of their limit of %g slots", task.User, user.MaxSlots), task, user))
	}
	ahead := q.ahead(task)
	reasons, served := []model.Reason{main}, false
	runnable := slices.ContainsFunc(q.Hosts, func(h record.Host) bool { return wouldDo(&h, task) })
	switch {
	case !q.Pool.Physical():
		var sizing []model.Reason
		if sizing, served = q.sizingFor(task, ahead); len(sizing) > 0 {
			reasons = sizing
		}
		runnable = runnable || launchable(task, &q.Pool)
	case overflow == nil:
	case !launchable(task, &overflow.Pool):
		reasons = append(reasons, because("pool %s, which it overflows into, has no size or labels for it either", overflow.Pool.Name))
	case overflow.holds(task):
		var sizing []model.Reason
		sizing, served = overflow.sizingFor(task, overflow.ahead(task))
		reasons = append(append(reasons, because("it may also run in pool %s, and counts as demand there", overflow.Pool.Name)), sizing...)
	default:
		reasons = append(reasons, advise(because("pool %s orders no host for it while a machine is expected to take it within overflow_wait", overflow.Pool.Name),
			"overflow_wait", "lower overflow_wait of pool %s, which is %s", q.Pool.Name, q.Pool.OverflowWait))
	}
	// Its place in the queue is no matter if a host is on its way for it, or if none could run it.
	if runnable && !served {
		reasons = append(reasons, q.behindWhom(task, ahead), q.nextRoom(task))
	}
	return sentences(append(reasons, earlierAttempt(stored, len(stored.Attempts)))...)
}

// wouldDo reports whether the host could run the task if it were empty and in service.
func wouldDo(host *record.Host, task *Task) bool {
	return bootsAlike(host, task) && host.Labels.Match(task.Selector) && couldHold(host, task)
}

func (q *Inquiry) holds(task *Task) bool {
	return slices.ContainsFunc(q.Queue, func(other Task) bool { return other.ID == task.ID })
}

// sizingFor says what allocate makes of the task. It is empty where explain has said all that there is to say.
// served means that a host is on its way for it.
func (q *Inquiry) sizingFor(task *Task, ahead []*Task) (reasons []model.Reason, served bool) {
	_, p := sizePool(&q.Snapshot)
	i := slices.IndexFunc(p.demand.batches, func(b *taskBatch) bool { return b.admits(task) })
	if i < 0 {
		return nil, false
	}
	batch, outcome, place := p.demand.batches[i], p.outcomes[i], 0
	for _, other := range ahead {
		if batch.admits(other) {
			place++
		}
	}
	main, arrival := model.Reason{}, q.nextArrival(func(host *record.Host) bool { return wouldDo(host, task) })
	switch {
	case place >= outcome.ready() || place < outcome.packed && q.hasRoom(task):
		return nil, false
	case place >= outcome.packed && (place < outcome.packed+outcome.crowded || p.market.hosts == 0):
		main = full(p, batch.shape)
	case place >= outcome.packed:
		main = deferral(&q.Snapshot, "it")
	case len(p.orders) > 0 && slices.Contains(q.Off, model.JobAllocate):
		main = q.off(model.JobAllocate)
	case arrival.Text == "":
		main, served = because("no host has room for it, and one is about to be ordered"), true
	default:
		main, served = arrival, true
		main.Text = "no running host has room for it, and " + arrival.Text
	}
	return append([]model.Reason{main, arrival}, q.backoffs()...), served
}

func (q *Inquiry) hasRoom(task *Task) bool {
	for i := range q.Hosts {
		if admits(&q.Hosts[i], task, q.Groups[task.Group]) {
			return true
		}
	}
	return false
}

// ahead returns the queued tasks that fair order would take before this one, were there room for them all.
func (q *Inquiry) ahead(task *Task) (ahead []*Task) {
	type laneKey struct {
		user     string
		priority int
	}
	var lanes []Lane
	index := map[laneKey]int{}
	for _, other := range q.Queue {
		if other.Priority < task.Priority {
			break
		}
		key := laneKey{other.User, other.Priority}
		if _, known := index[key]; !known {
			index[key], lanes = len(lanes), append(lanes, Lane{})
		}
		lanes[index[key]].Tasks = append(lanes[index[key]].Tasks, other)
	}
	order := newFairOrder(lanes, q.Users)
	for order.start(); order.more(); {
		if lane := order.next(); lane.done() {
			order.dropLane()
		} else if next := lane.take(); next.ID == task.ID {
			return ahead
		} else {
			ahead = append(ahead, next)
			order.advance()
		}
	}
	return nil
}

func (q *Inquiry) behindWhom(task *Task, ahead []*Task) model.Reason {
	if len(ahead) == 0 {
		return model.Reason{}
	}
	urgent, counts := 0, map[string]int{}
	for _, other := range ahead {
		if counts[other.User]++; other.Priority > task.Priority {
			urgent++
		}
	}
	users := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	var parts []string
	for _, user := range users[:min(len(users), maxNamedRefusals)] {
		parts = append(parts, fmt.Sprintf("%d of %s", counts[user], user))
	}
	if rest := len(users) - len(parts); rest > 0 {
		parts = append(parts, "those of "+countOf(rest, "other user"))
	}
	r := because("it is behind %s (%s), and the first is %s", countOf(len(ahead), "queued task"), strings.Join(parts, ", "), ahead[0].ID)
	switch {
	case urgent > 0:
		r.Text += fmt.Sprintf("; priority puts %d of them first", urgent)
		return advise(r, "priority", "submit it with a priority above %d", ahead[0].Priority)
	case counts[task.User] < len(ahead):
		r.Text += "; users take turns by how little of their share they have had"
		return advise(r, "users.weight", "raise the weight of %s under users, or submit it with a priority above %d", task.User, task.Priority)
	}
	return advise(r, "priority", "submit it with a priority above %d", task.Priority)
}

// nextRoom names the task whose end should first leave enough room for this one, where there is a history to go by.
func (q *Inquiry) nextRoom(task *Task) model.Reason {
	estimates := newEstimator(&q.Snapshot)
	left := func(a record.Assignment) time.Duration { return estimates.of(a.Name).mean - q.Now.Sub(a.AssignedAt) }
	var first record.Assignment
	for i := range q.Hosts {
		host := &q.Hosts[i]
		room := host.Available()
		if !host.TakesWork() || !wouldDo(host, task) || room.Holds(task.Resources) {
			continue
		}
		// One that is past its estimate may be far from its end.
		ending := slices.DeleteFunc(slices.Clone(host.Work), func(a record.Assignment) bool { return a.Idle || len(q.RunTimes[a.Name]) == 0 || left(a) <= 0 })
		slices.SortFunc(ending, func(a, b record.Assignment) int { return cmp.Compare(left(a), left(b)) })
		for _, work := range ending {
			if room = room.Plus(work.Resources); room.Holds(task.Resources) && (first.Task == "" || left(work) < left(first)) {
				first = work
			}
		}
	}
	if first.Task == "" {
		return model.Reason{}
	}
	return because("room should next come free in %s, when %s (%s) of %s ends", roughSpan(left(first)), first.Task, first.Name, first.User)
}
