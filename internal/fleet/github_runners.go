package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// MatchRunners makes a plan's changes to the records, unless another plan has been applied since its snapshot.
func (f *Fleet) MatchRunners(ctx context.Context, s *GitHubSnapshot, plan ci.Plan) (Applied, error) {
	reads := store.Reads{Creates: len(plan.Create)}
	var jobs []string
	for _, pairing := range slices.Concat(plan.Bind, plan.Pair) {
		reads.Tasks, jobs = append(reads.Tasks, pairing.Task), append(jobs, pairing.Job.Key)
	}
	for _, creation := range plan.Create {
		jobs = append(jobs, creation.Job.Key)
	}
	for _, dismissal := range plan.Cancel {
		reads.Tasks = append(reads.Tasks, dismissal.Task)
	}
	for _, r := range plan.Ended {
		reads.Tasks = append(reads.Tasks, r.Task)
	}
	reads.GitHubJobs = jobs
	return writeFor(ctx, f, reads, func(c change, applied *Applied) error {
		state := c.ChangeGitHubState()
		if state.Epoch != s.Epoch {
			applied.Conflicts++
			return nil
		}
		state.Epoch++
		c.GitHubRunners.Load(reads.Tasks...)
		m := matcher{c, applied}
		for _, pairing := range plan.Bind {
			m.bind(pairing)
		}
		for _, pairing := range plan.Pair {
			m.pair(pairing, false)
		}
		for _, dismissal := range plan.Cancel {
			m.dismiss(dismissal)
		}
		for _, r := range plan.Ended {
			m.ended(r)
		}
		for _, creation := range plan.Create {
			m.create(creation)
		}
		return nil
	})
}

type matcher struct {
	change
	*Applied
}

// newRunnerTask has no retries, because its registration is good for one start. A job that is still queued gets another.
func newRunnerTask(c change, kind *model.GitHubRunner, pool *model.Pool) *record.Task {
	asked := model.TaskSpec{Command: kind.Command, Resources: kind.Resources, Selector: kind.Selector, Pin: kind.Pin, Priority: kind.Priority, Retries: new(0)}
	if len(asked.Command) == 0 {
		asked.Command = spec.DefaultRunnerCommand()
	}
	return newTask(c, asked, "", pool)
}

func jobRef(job *ci.Job, taken bool) *model.Origin {
	return &model.Origin{Kind: "github", Repository: job.Repository, JobID: job.ID, URL: job.URL, Taken: taken}
}

func (m matcher) create(creation ci.Creation) {
	job, pool := m.GitHubJobs.Get(creation.Job.Key), m.Pools.Get(creation.Kind.Pool)
	if job == nil || job.Status != ci.Queued || pool == nil || pool.Deleting {
		return
	}
	t := newRunnerTask(m.change, creation.Kind, &pool.Settings)
	t.Name, t.User, t.Origin = job.Name, job.Repository, jobRef(job, false)
	reason := "a runner for GitHub's " + describeJob(job)
	if job.Failures > 0 {
		reason += fmt.Sprintf("; earlier runners that ended without taking a job: %d", job.Failures)
	}
	m.countSubmission(pool)
	m.setTaskState(t, model.TaskQueued, reason)
	m.GitHubRunners.Save(t.ID, &ci.Runner{Task: t.ID, Kind: ci.KindOf(creation.Kind), Labels: creation.Kind.Labels, Job: job.Key})
	m.did("create", t.ID, reason)
}

func (m matcher) bind(pairing ci.Pairing) {
	if job := m.GitHubJobs.Get(pairing.Job.Key); job != nil && !job.Bound {
		job.Bound = true
		m.GitHubJobs.Save(job.Key, job)
		m.pair(pairing, true)
	}
}

// pair has a runner's task go by a job's name, and be charged to its repository.
func (m matcher) pair(pairing ci.Pairing, taken bool) {
	job, t := pairing.Job, m.Tasks.Get(pairing.Task)
	if t == nil || t.Origin == nil || t.Origin.Taken {
		return
	}
	if r := m.GitHubRunners.Get(t.ID); r != nil {
		r.Job, r.Took = job.Key, taken
		m.GitHubRunners.Save(r.Task, r)
	}
	action, reason := "pair", "it now stands for "+describeJob(job)+", since its own went to another runner or was cancelled"
	if taken {
		action, reason = "bind", "GitHub gave it "+describeJob(job)
	}
	m.rename(t, job.Name, job.Repository)
	t.Origin = jobRef(job, taken)
	m.Tasks.Save(t.ID, t)
	m.Record("task.github", t.ID, t.Pool, reason)
	m.did(action, t.ID, reason)
}

// rename charges a task to another user from now on.
func (c change) rename(t *record.Task, name, user string) {
	if t.Name == name && t.User == user {
		return
	}
	state := t.State
	c.account(t, "")
	t.Name, t.User, t.State = name, user, ""
	c.account(t, state)
	if t.State = state; !state.OnHost() {
		return
	}
	if h := c.Hosts.Get(t.Host); h != nil {
		if i := h.WorkIndex(t.ID, len(t.Attempts)); i >= 0 {
			c.accrue(h)
			h.Work[i].Name, h.Work[i].User = name, user
			c.Hosts.Save(h.ID, h)
		}
	}
}

// dismiss stops a runner only if GitHub cannot give it a job. It may have been registered since the plan.
func (m matcher) dismiss(dismissal ci.Dismissal) {
	r, t := m.GitHubRunners.Get(dismissal.Task), m.Tasks.Get(dismissal.Task)
	if r == nil || t == nil || r.Registration != 0 && r.StopAt.IsZero() {
		m.Conflicts++
		return
	}
	if r.Registration == 0 {
		r.Job = ""
		m.GitHubRunners.Save(r.Task, r)
	}
	m.cancel(t, dismissal.Reason)
	m.did("cancel", t.ID, dismissal.Reason)
}

func (m matcher) ended(planned *ci.Runner) {
	r := m.GitHubRunners.Get(planned.Task)
	if r == nil {
		return
	}
	if r.State = planned.State; r.Fruitless() {
		if job := m.GitHubJobs.Get(r.Job); job != nil && job.Status == ci.Queued {
			job.Fail(r.Kind, m.Now)
			m.GitHubJobs.Save(job.Key, job)
			m.did("retry", r.Task, fmt.Sprintf("it ended without taking a job, so %s gets another runner in %s", describeJob(job), brief(job.RetryAt.Sub(m.Now))))
		}
		m.Prompt(model.JobGitHubMatch, "")
	}
	if r.Ended = true; r.Leftover() {
		m.GitHubRunners.Save(r.Task, r)
		m.Prompt(model.JobGitHubRegister, "")
	} else {
		m.GitHubRunners.Delete(r.Task)
	}
}
