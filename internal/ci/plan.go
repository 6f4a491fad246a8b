package ci

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// A runner exits by itself after its job. One that is still there after this long is let go like a spare.
const linger = time.Minute

// Snapshot is the jobs and runners at one moment.
type Snapshot struct {
	Now   time.Time
	Kinds []model.RunnerKind
	// Jobs holds those that are open, and those that a runner took.
	Jobs    []record.CIJob
	Runners []record.CIRunner
}

// Pairing names a runner's task after a job.
type Pairing struct {
	Task string
	Job  *record.CIJob
}

// Creation asks for a runner.
type Creation struct {
	Job  *record.CIJob
	Kind *model.RunnerKind
}

// Dismissal ends a runner.
type Dismissal struct {
	*record.CIRunner
	Reason string
}

// Plan is what the records need, and what the system must be asked.
type Plan struct {
	Bind, Pair []Pairing
	Create     []Creation
	// Cancel holds runners that the system cannot give a job: it has never heard of them, or has let them go.
	Cancel []Dismissal
	Ended  []*record.CIRunner

	Register []*record.CIRunner
	// Deregister holds runners that are to be stopped if the system agrees, and Remove those that have ended already.
	Deregister []Dismissal
	Remove     []*record.CIRunner
	Check      []*record.CIJob

	// Next is when the plan changes though nothing happens.
	Next time.Time
}

// NeedsAPI reports whether any of the plan needs the API.
func (p *Plan) NeedsAPI() bool {
	return len(p.Register)+len(p.Deregister)+len(p.Remove)+len(p.Check) > 0
}

type planner struct {
	Plan
	now time.Time
}

// due reports whether the time has come, and otherwise has the plan made again when it has.
func (p *planner) due(at time.Time) bool {
	if at.After(p.now) {
		p.Next = scheduler.SoonerOf(p.Next, at)
	}
	return !at.After(p.now)
}

// Decide gives each kind of runner as many that are free as it has jobs queued.
func Decide(s Snapshot) Plan {
	p := planner{now: s.Now}
	taken := map[string]*record.CIJob{}
	kinds, wanting, free := map[string]*model.RunnerKind{}, map[string][]*record.CIJob{}, map[string][]*record.CIRunner{}
	keyOf := map[*model.RunnerKind]string{}
	for i := range s.Kinds {
		key := KindOf(&s.Kinds[i])
		kinds[key], keyOf[&s.Kinds[i]] = &s.Kinds[i], key
	}
	for i := range s.Jobs {
		job := &s.Jobs[i]
		if job.Runner != "" {
			taken[job.Runner] = job
		}
		if job.Runner != "" && !job.Bound {
			p.Bind = append(p.Bind, Pairing{job.Runner, job})
		}
		if inDoubt(job) {
			p.Check = append(p.Check, job)
		}
		if kind := Match(s.Kinds, job.Labels); kind != nil && wantsRunner(job) {
			wanting[keyOf[kind]] = append(wanting[keyOf[kind]], job)
		}
	}
	failed := map[string]bool{}
	for i := range s.Runners {
		r := &s.Runners[i]
		if r.State.Final() && !r.Ended && taken[r.Task] == nil && fruitless(r) {
			failed[r.Job] = true // its back-off starts when this plan is applied
		}
		if p.review(r, taken[r.Task]) {
			free[r.Kind] = append(free[r.Kind], r)
		}
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(wanting)), maps.Keys(free))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		for _, job := range p.balance(wanting[key], free[key]) {
			if !failed[job.Key] && (job.FailedKind != key || p.due(job.RetryAt)) {
				p.Create = append(p.Create, Creation{job, kinds[key]})
			}
		}
	}
	return p.Plan
}

// fruitless reports whether a runner that has ended was meant for a job, and took none.
func fruitless(r *record.CIRunner) bool { return r.Job != "" && !r.Took && !r.Busy }

// mayBeRegistered reports whether a runner that has ended may still be registered. The system removes one that finishes its job.
func mayBeRegistered(r *record.CIRunner) bool {
	return r.Registration != 0 && r.StopAt.IsZero() && (!r.Took || r.State != model.TaskSucceeded)
}

// review reports whether a runner is free, and otherwise plans its end if that has come.
func (p *planner) review(r *record.CIRunner, took *record.CIJob) (free bool) {
	switch {
	case r.Ended:
		p.Remove = append(p.Remove, r)
	case r.State.Final():
		p.Ended = append(p.Ended, r)
	case r.Cancelling:
	case !r.StopAt.IsZero():
		if p.due(r.StopAt) {
			p.Cancel = append(p.Cancel, Dismissal{r, "it has no job, and has been deregistered"})
		}
	case took != nil:
		if took.Status == record.CICompleted && p.due(took.CompletedAt.Add(linger)) {
			p.deregister(r, "its job has ended, and it has not")
		}
	case r.Suspect:
		p.deregister(r, "it is not listening for jobs")
	default:
		return !r.Busy && !r.Took
	}
	return false
}

func (p *planner) deregister(r *record.CIRunner, reason string) {
	if p.due(r.AskAfter) {
		p.Deregister = append(p.Deregister, Dismissal{r, reason})
	}
}

// balance pairs one kind's jobs with its free runners, and returns the jobs that are left over. Where runners are
// left over it keeps those nearest to taking a job.
func (p *planner) balance(jobs []*record.CIJob, runners []*record.CIRunner) []*record.CIJob {
	unpaired := make(map[string]bool, len(jobs))
	for _, job := range jobs {
		unpaired[job.Key] = true
	}
	progress := func(r *record.CIRunner) (steps int) {
		for _, reached := range []bool{unpaired[r.Job], r.State.OnHost(), r.State.OnHost(), r.Registration != 0, r.Registration != 0} {
			if reached {
				steps++
			}
		}
		return steps
	}
	slices.SortFunc(runners, func(a, b *record.CIRunner) int { return cmp.Or(progress(b)-progress(a), cmp.Compare(a.Task, b.Task)) })
	var loose []*record.CIRunner
	for i, r := range runners {
		const spare = "no queued job needs it"
		switch {
		case i >= len(jobs) && r.Registration == 0:
			p.Cancel = append(p.Cancel, Dismissal{r, spare})
			continue
		case i >= len(jobs):
			p.deregister(r, spare)
			continue
		case r.State == model.TaskAssigned && r.Registration == 0:
			p.Register = append(p.Register, r)
		}
		if !unpaired[r.Job] {
			loose = append(loose, r)
		}
		delete(unpaired, r.Job)
	}
	jobs = slices.DeleteFunc(jobs, func(job *record.CIJob) bool { return !unpaired[job.Key] })
	slices.SortFunc(jobs, func(a, b *record.CIJob) int { return cmp.Compare(a.ID, b.ID) })
	for i, r := range loose {
		p.Pair = append(p.Pair, Pairing{r.Task, jobs[i]})
	}
	return jobs[len(loose):]
}
