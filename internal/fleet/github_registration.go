package fleet

import (
	"context"
	"time"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ci/github"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

const (
	// The runner reads each of its options from such a variable, and removes that before it starts a job.
	runnerConfigVariable = "ACTIONS_RUNNER_INPUT_JITCONFIG"

	refusalPause = 30 * time.Second
	// A runner that GitHub no longer knows has finished a job, and is left this long to exit by itself, or else is a
	// spare whose deregistration lost its answer.
	exitGrace = 10 * time.Second
)

// awaitsRegistration reports whether an assigned task is a runner that cannot be started yet.
func awaitsRegistration(t *record.Task) bool {
	return len(t.Gates) > 0
}

// followRunner comes with each change of a runner task's state.
func (c change) followRunner(t *record.Task) {
	delete(t.Env, runnerConfigVariable) // it is kept only until its host has it
	if t.Gates = nil; t.State == model.TaskAssigned {
		t.Gates = []record.Gate{record.GateRegistration}
		c.Prompt(model.JobGitHubRegister, "")
	} else if t.State.Final() {
		c.Prompt(model.JobGitHubMatch, "")
	}
}

// changeRunner does nothing to one whose record has gone.
func (f *Fleet) changeRunner(ctx context.Context, task string, apply func(change, *ci.Runner, *record.Task)) error {
	return f.write(ctx, store.Reads{Tasks: []string{task}}, func(c change) error {
		t := c.Tasks.Get(task)
		if t == nil {
			t = &record.Task{ID: task, State: model.TaskCancelled} // pruned
		}
		if r := c.GitHubRunners.Get(task); r != nil {
			c.GitHubRunners.Save(task, r)
			apply(c, r, t)
		}
		return nil
	})
}

// BeginRegistration returns a new name for a runner that a host has taken, or nothing if it needs none. The name is
// stored first, so that the periodic check can tell this registration from one whose answer was lost.
func (f *Fleet) BeginRegistration(ctx context.Context, installation, task string) (name string, err error) {
	err = f.changeRunner(ctx, task, func(_ change, r *ci.Runner, t *record.Task) {
		if name = ""; r.Registration == 0 && t.State == model.TaskAssigned && !t.Cancelling {
			r.Tries++
			r.Name = ci.RunnerName(installation, task, r.Tries)
			name = r.Name
		}
	})
	return name, err
}

// Registered lets a runner start.
func (f *Fleet) Registered(ctx context.Context, task, name string, id int64, config string) error {
	return f.changeRunner(ctx, task, func(c change, r *ci.Runner, t *record.Task) {
		if r.Name != name {
			return
		}
		r.Registration, r.RegisteredAt = id, c.Now
		if t.State != model.TaskAssigned || t.Cancelling {
			return
		}
		t.Gates = nil
		t.Env, t.Reason = map[string]string{runnerConfigVariable: config}, "registered with GitHub as "+name
		c.Tasks.Save(t.ID, t)
		c.Record("task.github", t.ID, t.Pool, t.Reason)
		// Saving the host wakes its poll.
		if h := c.Hosts.Get(t.Host); h != nil {
			c.Hosts.Save(h.ID, h)
		}
	})
}

// HoldRunners says why runners that hosts have taken are not registered.
func (f *Fleet) HoldRunners(ctx context.Context, runners []*ci.Runner, why string) error {
	var reads store.Reads
	for _, r := range runners {
		reads.Tasks = append(reads.Tasks, r.Task)
	}
	return f.write(ctx, reads, func(c change) error {
		for _, id := range reads.Tasks {
			if t := c.Tasks.Get(id); t != nil && t.State == model.TaskAssigned && awaitsRegistration(t) {
				c.holdTask(t, why)
			}
		}
		return nil
	})
}

// Deregistered stores GitHub's answer. One that it refuses for a runner that has ended is left to the periodic check.
func (f *Fleet) Deregistered(ctx context.Context, task string, removal github.Removal, reason string) error {
	return f.changeRunner(ctx, task, func(c change, r *ci.Runner, t *record.Task) {
		c.Prompt(model.JobGitHubMatch, "")
		switch {
		case r.Ended:
			c.GitHubRunners.Delete(task)
		case removal == github.Refused:
			r.Busy, r.Suspect, r.AskAfter = true, false, c.Now.Add(refusalPause)
			c.Record("task.github", t.ID, t.Pool, "it seemed that "+reason+", but GitHub says that it has a job, so it runs on")
		case removal == github.Absent:
			r.StopAt = c.Now.Add(exitGrace)
		default:
			if r.StopAt = c.Now; !r.Suspect && !r.Took {
				r.Job = "" // a spare is no job's failure
			}
			c.cancel(t, reason+", and GitHub has deregistered it")
		}
	})
}

// CorrectRunners stores what a listing showed.
func (f *Fleet) CorrectRunners(ctx context.Context, findings []ci.Finding) error {
	return f.write(ctx, store.Reads{}, func(c change) error {
		for _, found := range findings {
			if r := c.GitHubRunners.Get(found.Task); r != nil {
				r.Busy, r.Suspect = found.Busy, found.Suspect
				c.GitHubRunners.Save(r.Task, r)
				c.Prompt(model.JobGitHubMatch, "")
			}
		}
		return nil
	})
}
