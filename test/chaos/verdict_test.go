//go:build chaos

package chaos

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/musterfleet/muster/model"
)

const (
	resumeLimit = 30 * time.Second
	// A host's last word may be a third of heartbeat_timeout old when harm begins, and its agent needs a moment to
	// come back. Harm that is shorter than this excuses nothing.
	leastLoss = heartbeatTimeout / 2
)

// The promises.
const (
	lostTask    = "acknowledged task lost"
	twoResults  = "two results"
	falseResult = "result that no run had"
	storedTwice = "task without a receipt"
	rerun       = "re-run without a lost host"
	busyRetired = "busy host retired"
	leak        = "machine leaked"
	overLimit   = "max_hosts passed"
	slowResume  = "scheduling resumed late"
)

type breach struct{ promise, detail string }

type verdict struct {
	evidence
	breaches []breach

	reruns, overlaps, givenUp int // tasks
	retired, mostMachines     int
	resumptions               []time.Duration // one for each fault
}

func judge(e evidence) verdict {
	v := verdict{evidence: e}
	byTask := map[string][]run{}
	for _, r := range e.runs {
		byTask[r.task] = append(byTask[r.task], r)
		if _, acknowledged := e.receipts[r.task]; !acknowledged {
			v.breach(storedTwice, "%s ran on %s", r.task, r.host)
		}
	}
	for id := range e.receipts {
		v.judgeRuns(id, byTask[id])
		v.judgeResult(id, byTask[id])
	}
	for _, machine := range e.books {
		v.judgeMachine(machine)
	}
	for _, f := range e.faults {
		v.judgeResumption(f)
	}
	return v
}

func (v *verdict) breach(promise, format string, args ...any) {
	v.breaches = append(v.breaches, breach{promise, fmt.Sprintf(format, args...)})
}

// wasLost reports whether the host was reclaimed or silenced for long enough, in time to explain something that
// happened between from and to.
func (v *verdict) wasLost(host string, from, to time.Time) bool {
	return slices.ContainsFunc(v.harms, func(h harm) bool {
		if h.host != host || !h.from.Before(to) {
			return false
		}
		if !h.to.IsZero() {
			return h.to.Sub(h.from) >= leastLoss && from.Before(h.to.Add(heartbeatTimeout))
		}
		// A repeated launch may have given the host another machine, which has worked since.
		return !slices.ContainsFunc(v.runs, func(r run) bool {
			return r.host == host && r.start.After(h.from.Add(leastLoss)) && r.start.Before(to)
		})
	})
}

func (v *verdict) judgeRuns(id string, runs []run) {
	if len(runs) < 2 {
		return
	}
	v.reruns++
	if retries := v.receipts[id].retries; len(runs) > retries+1 {
		v.breach(rerun, "%s started %d times with retries: %d", id, len(runs), retries)
	}
	// A host that was cut off may start its attempt after a later one has.
	runs = slices.SortedStableFunc(slices.Values(runs), func(a, b run) int { return a.attempt - b.attempt })
	for i, next := range runs[1:] {
		switch last := runs[i]; {
		case last.attempt == next.attempt:
			v.breach(rerun, "attempt %d of %s started on %s and again on %s", last.attempt, id, last.host, next.host)
		case !v.wasLost(last.host, last.start, next.start):
			v.breach(rerun, "%s ran again at %s, though %s was not lost", id, clock(next.start), last.host)
		case next.start.Before(last.end):
			v.overlaps++
		}
	}
}

func (v *verdict) judgeResult(id string, runs []run) {
	task, found := v.results[id]
	if !found || !task.State.Final() || len(task.Attempts) == 0 {
		v.breach(lostTask, "%s is %q: %s", id, task.State, task.Reason)
		return
	}
	if early, seen := v.glimpses[id]; seen && (early.State != task.State || !reflect.DeepEqual(early.Attempts, task.Attempts)) {
		v.breach(twoResults, "%s was %s after %+v, and is now %s after %+v", id, early.State, early.Attempts, task.State, task.Attempts)
	}
	if v.endings[id] != 1 {
		v.breach(twoResults, "%s has %d events of its end", id, v.endings[id])
	}
	last := task.Current()
	for _, a := range task.Attempts {
		if a.Outcome == model.OutcomeExited && a.Number != last.Number {
			v.breach(twoResults, "attempt %d of %s has a result, and is not its last", a.Number, id)
		} else if a.Outcome != model.OutcomeExited && !v.wasLost(a.Host, a.AssignedAt, a.EndedAt) {
			v.breach(rerun, "attempt %d of %s was given up at %s, though %s was not lost: %s", a.Number, id, clock(a.EndedAt), a.Host, a.Reason)
		}
	}
	if last.Outcome != model.OutcomeExited {
		if v.givenUp++; task.State != model.TaskFailed || len(task.Attempts) <= v.receipts[id].retries {
			v.breach(lostTask, "%s is %s with no result after %d attempts: %s", id, task.State, len(task.Attempts), task.Reason)
		}
		return
	}
	if !slices.ContainsFunc(runs, func(r run) bool {
		return r.attempt == last.Number && r.host == last.Host && !r.end.IsZero() &&
			task.ExitCode != nil && *task.ExitCode == r.status && (r.status == 0) == (task.State == model.TaskSucceeded)
	}) {
		v.breach(falseResult, "%s is %s (%s), and its runs are %+v", id, task.State, task.Reason, runs)
	}
}

func (v *verdict) judgeMachine(m entry) {
	if m.gone.IsZero() {
		v.breach(leak, "%s, launched for %s at %s", m.id, m.host, clock(m.launched))
	}
	billed := 0
	for _, other := range v.books {
		if other.billedAt(m.launched) {
			billed++
		}
	}
	if v.mostMachines = max(v.mostMachines, billed); billed > maxHosts {
		v.breach(overLimit, "%s, launched for %s at %s, made %d", m.id, m.host, clock(m.launched), billed)
	}
	if m.terminated.IsZero() {
		return
	}
	if !v.wasLost(m.host, m.launched, m.terminated) {
		v.retired++
	}
	for _, r := range v.runs {
		cutShort := r.host == m.host && m.billedAt(r.start) && (r.end.IsZero() || r.end.After(m.terminated))
		if cutShort && !v.wasLost(m.host, r.start, m.terminated) {
			v.breach(busyRetired, "%s was ended at %s, while it ran %s", m.host, clock(m.terminated), r.task)
		}
	}
}

// judgeResumption times the first start of a task that was submitted after the fault's end. Other faults do not stop
// the clock.
func (v *verdict) judgeResumption(f *fault) {
	i := slices.IndexFunc(v.runs, func(r run) bool { return r.start.After(f.end) && !v.receipts[r.task].sent.Before(f.end) })
	took := time.Duration(1<<63 - 1)
	if i >= 0 {
		took = v.runs[i].start.Sub(f.end)
	}
	if v.resumptions = append(v.resumptions, took); took > resumeLimit {
		v.breach(slowResume, "%s after %q ended at %s", took, f.name, clock(f.end))
	}
}

func clock(at time.Time) string { return at.UTC().Format("15:04:05.000") }
