package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ci/github"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Concerns reports whether a job is one that Muster has runners for, or one that a runner of its own took.
func (s *Settings) Concerns(job ci.Sighting) bool {
	if s.GitHub == nil || !github.Covers(s.GitHub, job.Repository) {
		return false
	}
	return ci.Match(s.GitHub.Runners, job.Labels) != nil || ci.TaskOf(s.Installation, job.RunnerName) != ""
}

// SeeJobs stores what events or the API say of GitHub's jobs, and returns what was news.
func (f *Fleet) SeeJobs(ctx context.Context, sightings []ci.Sighting, dryRun bool) (news []model.Decision, err error) {
	settings, err := f.Settings(ctx)
	if err != nil || len(sightings) == 0 {
		return nil, err
	}
	var reads store.Reads
	for i := range sightings {
		reads.GitHubJobs = append(reads.GitHubJobs, sightings[i].Key())
	}
	err = f.write(ctx, reads, func(c change) error {
		news = nil
		for _, s := range sightings {
			job := c.GitHubJobs.Get(s.Key())
			if job == nil && !settings.Concerns(s) {
				continue
			} else if job == nil {
				job = &ci.Job{}
			}
			before := job.Status
			if !job.See(s, ci.TaskOf(settings.Installation, s.RunnerName), c.Now) {
				continue
			}
			c.GitHubJobs.Save(job.Key, job)
			c.Prompt(model.JobGitHubMatch, "")
			if job.Status != before {
				news = append(news, model.Decision{Action: "note", Subject: job.Key, Reason: fmt.Sprintf("%s is %s", describeJob(job), job.Status)})
			}
		}
		if dryRun {
			return errDryRun
		}
		return nil
	})
	if errors.Is(err, errDryRun) {
		err = nil
	}
	return news, err
}

func describeJob(job *ci.Job) string {
	return fmt.Sprintf("job %d (%s) of %s", job.ID, job.Name, job.Repository)
}

// GitHubSnapshot is the jobs and runners at one moment.
type GitHubSnapshot struct {
	ci.Snapshot
	store.GitHubState
	Settings *Settings
}

// GitHubSnapshot has no jobs and no runners while there is no github section.
func (f *Fleet) GitHubSnapshot(ctx context.Context) (s *GitHubSnapshot, err error) {
	s = &GitHubSnapshot{}
	if s.Settings, err = f.Settings(ctx); err != nil || s.Settings.GitHub == nil {
		return s, err
	}
	s.Now, s.Kinds = time.Now(), s.Settings.GitHub.Runners
	return s, f.store.Consistently(ctx, func(ctx context.Context) error {
		state, err := f.store.GitHubState(ctx)
		if err != nil {
			return err
		}
		s.GitHubState = *state
		if s.Runners, err = f.store.GitHubRunners(ctx); err != nil {
			return err
		}
		var taken []string
		for i := range s.Runners {
			if s.Runners[i].Took {
				taken = append(taken, s.Runners[i].Job)
			}
		}
		s.Jobs, err = f.store.GitHubJobs(ctx, taken)
		return err
	})
}

// ShareGitHubState tells other processes of a rate limit and, unless it is nil, of how far the periodic check has got.
func (f *Fleet) ShareGitHubState(ctx context.Context, notBefore time.Time, rota *ci.Rota) error {
	return f.write(ctx, store.Reads{}, func(c change) error {
		state := c.ChangeGitHubState()
		if notBefore.After(state.NotBefore) {
			state.NotBefore = notBefore
		}
		if rota != nil {
			state.Rota = *rota
		}
		return nil
	})
}

// applyGitHub stores the section, or removes it if it is empty.
func (c change) applyGitHub(section *model.GitHub) ([]model.Change, error) {
	settings := c.Settings()
	if spec.NoGitHub(section) {
		section = nil
	}
	if old := settings.GitHub; old != nil && (section == nil || section.Org != old.Org || section.Repo != old.Repo || section.APIURL != old.APIURL) {
		if err := c.forgetGitHub(); err != nil {
			return nil, err
		}
	}
	changes := spec.Diff("github", settings.GitHub, section)
	if settings.GitHub = section; section != nil && len(changes) > 0 {
		c.Prompt(model.JobGitHubMatch, "")
		c.Prompt(model.JobGitHubSync, "")
	}
	return changes, nil
}

// forgetGitHub drops what is known of an org or repo that the settings no longer name.
func (c change) forgetGitHub() error {
	for _, r := range c.AllGitHubRunners() {
		if t := c.Tasks.Get(r.Task); t != nil && !t.State.Final() {
			if r.Registration != 0 {
				return spec.Problems{{Path: "github", Message: fmt.Sprintf("runner %s is registered under the present org, repo and api_url: "+
					"apply those with no runners and wait for its task to end, or cancel it", r.Task)}}
			}
			c.cancel(t, "the github section has changed")
		}
		c.GitHubRunners.Delete(r.Task)
	}
	for _, job := range c.OpenGitHubJobs() {
		c.GitHubJobs.Delete(job.Key)
	}
	state := c.ChangeGitHubState()
	*state = store.GitHubState{Epoch: state.Epoch + 1}
	return nil
}

// checkRunnerKinds refuses settings under which a kind of runner could never start.
func (c change) checkRunnerKinds() error {
	section := c.Settings().GitHub
	if section == nil {
		return nil
	}
	for i := range section.Runners {
		kind, path := &section.Runners[i], fmt.Sprintf("github.runners[%d]", i)
		pool := c.Pools.Get(kind.Pool)
		if pool == nil || pool.Deleting {
			return spec.Problems{{Path: path + ".pool", Message: fmt.Sprintf("there is no pool %q: name one, or add it", kind.Pool)}}
		}
		if why := c.neverFits(newRunnerTask(c, kind, &pool.Settings), &pool.Settings); why != "" {
			return spec.Problems{{Path: path, Message: why}}
		}
	}
	return nil
}

func (s *Settings) hasRunnersIn(pool string) bool {
	return s.GitHub != nil && slices.ContainsFunc(s.GitHub.Runners, func(kind model.GitHubRunner) bool { return kind.Pool == pool })
}
