package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/words"
	"github.com/musterfleet/muster/model"
)

// After each failure in a row, a template waits twice as long on that host.
const (
	firstIdleBackoff = 10 * time.Second
	maxIdleBackoff   = time.Hour
)

// IdleInput is a static pool's machines, and what could keep them busy.
type IdleInput struct {
	Now   time.Time
	Pool  string
	Hosts []record.Host
	// Pools holds every pool that the hosts serve, but for those being deleted.
	Pools map[string]*model.Pool
	// Waiting holds a task of each lane whose user may run it.
	Waiting []Task
}

// IdleOrder queues a template for a host.
type IdleOrder struct {
	Verdict
	Template *model.IdleTemplate
}

// IdleCancel ends an idle task that is no longer wanted.
type IdleCancel struct {
	Task   string
	Reason string
}

// IdlePlan says what idle work to queue and to cancel. The orders for one host are next to each other.
type IdlePlan struct {
	Orders []IdleOrder
	Cancel []IdleCancel
	Passed []Verdict // hosts that get nothing
	Next   time.Time
}

// IdleSubmit queues idle templates on the machines that have no user's work, the least recently queued first. A
// machine rotates through the templates of all its pools, and the plan holds only the orders for this pool.
func IdleSubmit(in IdleInput) IdlePlan {
	var plan IdlePlan
	for i := range in.Hosts {
		host := &in.Hosts[i]
		plan.Cancel = append(plan.Cancel, unwantedIdleWork(&in, host)...)
		why := whyNoIdleWork(&in, host)
		switch why {
		case "":
			why = plan.fill(&in, host)
		case wantedByUser:
			// No event reports that the task was placed on another host, so look again soon.
			plan.Next = SoonerOf(plan.Next, in.Now.Add(time.Second))
		}
		if why != "" {
			plan.Passed = append(plan.Passed, verdictOn(host, why))
		}
	}
	return plan
}

func unwantedIdleWork(in *IdleInput, host *record.Host) (unwanted []IdleCancel) {
	for _, run := range host.IdleRuns {
		template := templateOf(in.Pools[run.Pool], run.Template)
		var why string
		switch {
		case run.Task == "" || slices.ContainsFunc(host.Work, func(a record.Assignment) bool { return a.Task == run.Task && a.Yielding() }):
			continue
		case template == nil:
			why = "its template has been removed"
		case !host.Serves(run.Pool) || !host.Labels.Match(template.Selector):
			why = "its template no longer applies to the host"
		case host.Draining:
			why = "the host is being drained"
		default:
			continue
		}
		unwanted = append(unwanted, IdleCancel{Task: run.Task, Reason: why})
	}
	return unwanted
}

func templateOf(pool *model.Pool, name string) *model.IdleTemplate {
	if pool != nil {
		if i := slices.IndexFunc(pool.IdleTasks, func(t model.IdleTemplate) bool { return t.Name == name }); i >= 0 {
			return &pool.IdleTasks[i]
		}
	}
	return nil
}

const wantedByUser = "a user's task is waiting for it"

func whyNoIdleWork(in *IdleInput, host *record.Host) string {
	switch {
	case !host.Kind().TakesIdleWork:
		return "only physical machines get idle work"
	case !host.TakesWork():
		return "it takes no tasks now"
	case host.Busy():
		return "it has a user's task"
	}
	for i := range in.Waiting {
		// Tasks of groups are skipped, since their host limits are not known here. They can still preempt idle work.
		if task := &in.Waiting[i]; task.ForHost == "" && task.Group == "" && Fits(host, task, Group{}) {
			return wantedByUser
		}
	}
	return ""
}

// idleTurn is a template that applies to a host, and how it has fared there.
type idleTurn struct {
	pool     *model.Pool
	template *model.IdleTemplate
	run      model.IdleRun
}

func idleTurns(in *IdleInput, host *record.Host) []idleTurn {
	var turns []idleTurn
	for _, name := range host.Pools {
		pool := in.Pools[name]
		for i := 0; pool != nil && i < len(pool.IdleTasks); i++ {
			turn := idleTurn{pool: pool, template: &pool.IdleTasks[i]}
			task := Task{Kernel: KernelFor(pool, turn.template.Boot), Shape: record.Shape{Pin: turn.template.Pin, Resources: turn.request(), Selector: turn.template.Selector}}
			if !CouldRun(host, &task) {
				continue
			}
			if at := slices.IndexFunc(host.IdleRuns, func(r model.IdleRun) bool { return r.Pool == name && r.Template == turn.template.Name }); at >= 0 {
				turn.run = host.IdleRuns[at]
			}
			turns = append(turns, turn)
		}
	}
	slices.SortStableFunc(turns, func(a, b idleTurn) int { return a.run.QueuedAt.Compare(b.run.QueuedAt) })
	return turns
}

func (t *idleTurn) request() model.Resources { return WithDefaults(t.template.Resources, t.pool.Slot) }

// nextRun returns when the template may next run on the host, and why not sooner.
func (t *idleTurn) nextRun() (until time.Time, why string) {
	rest, why := t.template.Cooldown.Std(), fmt.Sprintf("%s is in its cooldown of %s", t.template.Name, t.template.Cooldown)
	if n := t.run.Failures; n > 0 {
		if backoff := min(firstIdleBackoff<<min(n-1, 20), maxIdleBackoff); backoff > rest {
			rest, why = backoff, fmt.Sprintf("%s backs off for %s after %s in a row", t.template.Name, words.Span(backoff), words.Count(n, "failure"))
		}
	}
	return t.run.EndedAt.Add(rest), why
}

// fill orders templates for the host in turn, and says why if it orders none. It stops at the first that does not fit,
// since skipping it would let smaller ones starve it.
func (p *IdlePlan) fill(in *IdleInput, host *record.Host) (whyNothing string) {
	turns, room, before := idleTurns(in, host), host.Free(), len(p.Orders)
	for _, turn := range turns {
		if turn.run.Task != "" && !slices.ContainsFunc(host.Work, func(a record.Assignment) bool { return a.Task == turn.run.Task }) {
			room = room.Minus(chargeOf(host, model.PinNone, turn.request(), nil)) // queued, and about to start
		}
	}
	for _, turn := range turns {
		if turn.run.Task != "" {
			whyNothing = cmp.Or(whyNothing, "it has its idle work")
			continue
		}
		if until, why := turn.nextRun(); in.Now.Before(until) {
			p.Next, whyNothing = SoonerOf(p.Next, until), why
			continue
		}
		if !room.Holds(turn.request()) {
			whyNothing = turn.template.Name + " is next, and waits for room"
			break
		}
		room, whyNothing = room.Minus(chargeOf(host, model.PinNone, turn.request(), nil)), "it is the turn of pool "+turn.pool.Name
		if turn.pool.Name == in.Pool {
			p.Orders = append(p.Orders, IdleOrder{verdictOn(host, cmp.Or(host.Name, host.ID)+" has no user's work to do"), turn.template})
		}
	}
	if len(p.Orders) > before {
		return ""
	}
	return cmp.Or(whyNothing, "no idle template applies to it")
}

// WithDefaults fills the unset parts of a request from the slot.
func WithDefaults(request, slot model.Resources) model.Resources {
	request.CPUs, request.Memory = cmp.Or(request.CPUs, slot.CPUs), cmp.Or(request.Memory, slot.Memory)
	if len(request.Devices) == 0 {
		request.Devices = slot.Devices
	}
	return request
}

// KernelFor returns the Kernel of a task of the pool, given its own boot section or nil.
func KernelFor(pool *model.Pool, own *model.Boot) Kernel {
	switch {
	case own != nil:
		return OwnKernel
	case pool.Boot != nil && pool.Boot.Kernel != "":
		return PoolKernel
	}
	return NoKernel
}
