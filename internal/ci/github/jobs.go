package github

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	api "github.com/google/go-github/v88/github"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
)

// sightingOf takes a status that it does not know for waiting, which starts nothing.
func sightingOf(repository string, job *api.WorkflowJob, status string) ci.Sighting {
	s := ci.Sighting{Status: record.CIWaiting, RunnerName: job.GetRunnerName(), CIFacts: record.CIFacts{
		ID: job.GetID(), Repository: repository, RunID: job.GetRunID(), Name: spec.TaskName(job.GetName()), Labels: job.GetLabels(),
	}}
	if link, err := url.Parse(job.GetHTMLURL()); err == nil && (link.Scheme == "https" || link.Scheme == "http") {
		s.URL = link.String()
	}
	switch status {
	case "queued":
		s.Status = record.CIQueued
	case "in_progress":
		s.Status = record.CIInProgress
	case "completed":
		s.Status = record.CICompleted
	}
	return s
}

// Job asks after one job, to settle its doubts.
func (c *Client) Job(ctx context.Context, known *record.CIJob) (ci.Sighting, error) {
	owner, repo, _ := strings.Cut(known.Repository, "/")
	job, _, err := c.api.Actions.GetWorkflowJobByID(ctx, owner, repo, known.ID)
	if statusOf(err) == http.StatusNotFound {
		return ci.Sighting{CIFacts: known.CIFacts, Answers: known.Doubts, Missing: true}, c.mayReadActions(ctx, owner, repo)
	}
	if err == nil && job.GetID() != known.ID {
		err = errors.New("the answer is not that job")
	}
	if err != nil {
		return ci.Sighting{}, errors.Wrapf(err, "asking after job %d", known.ID)
	}
	s := sightingOf(known.Repository, job, job.GetStatus())
	s.CIFacts, s.Answers = known.CIFacts, known.Doubts
	return s, nil
}

// mayReadActions tells a job that is gone from a missing permission, since GitHub answers 404 to both.
func (c *Client) mayReadActions(ctx context.Context, owner, repo string) error {
	_, _, err := c.api.Actions.ListRepositoryWorkflowRuns(ctx, owner, repo, &api.ListWorkflowRunsOptions{ListOptions: api.ListOptions{PerPage: 1}})
	if statusOf(err) == http.StatusNotFound {
		if _, _, err = c.api.Repositories.Get(ctx, owner, repo); err == nil {
			return errors.Errorf("the credentials may not read the Actions of %s/%s: give them that permission", owner, repo)
		}
	}
	return unlessGone(errors.Wrapf(err, "looking for %s/%s", owner, repo))
}

// Jobs lists those of every attempt of a run. A run that is gone has none.
func (c *Client) Jobs(ctx context.Context, repository string, run int64) (all []ci.Sighting, _ error) {
	owner, repo, _ := strings.Cut(repository, "/")
	for page, err := range pages(func(page api.ListOptions) (*api.Jobs, *api.Response, error) {
		return c.api.Actions.ListWorkflowJobs(ctx, owner, repo, run, &api.ListWorkflowJobsOptions{Filter: "all", ListOptions: page})
	}) {
		if err != nil {
			return all, unlessGone(errors.Wrapf(err, "listing the jobs of run %d of %s", run, repository))
		}
		for _, job := range page.GetJobs() {
			all = append(all, sightingOf(repository, job, job.GetStatus()))
		}
	}
	return all, nil
}

// OpenRuns lists the runs that may have a job queued. One whose other job awaits approval counts as waiting.
func (c *Client) OpenRuns(ctx context.Context, repository string) (all []int64, _ error) {
	owner, repo, _ := strings.Cut(repository, "/")
	for _, status := range []string{"waiting", "queued", "in_progress"} {
		for page, err := range pages(func(page api.ListOptions) (*api.WorkflowRuns, *api.Response, error) {
			return c.api.Actions.ListRepositoryWorkflowRuns(ctx, owner, repo, &api.ListWorkflowRunsOptions{Status: status, ExcludePullRequests: true, ListOptions: page})
		}) {
			if statusOf(err) == http.StatusNotFound {
				return all, errors.Wrapf(err, "listing the runs of %s, which takes the permission to read Actions", repository)
			}
			if err != nil {
				return all, errors.Wrapf(err, "listing the runs of %s", repository)
			}
			for _, run := range page.GetWorkflowRuns() {
				all = append(all, run.GetID())
			}
		}
	}
	return all, nil
}

func unlessGone(err error) error {
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// Repositories lists those whose jobs Muster runs.
func (c *Client) Repositories(ctx context.Context) (all []string, _ error) {
	if c.repo != "" {
		return []string{c.settings.Repo}, nil
	}
	for page, err := range pages(func(page api.ListOptions) ([]*api.Repository, *api.Response, error) {
		if c.settings.AppID == 0 {
			return c.api.Repositories.ListByOrg(ctx, c.owner, &api.RepositoryListByOrgOptions{ListOptions: page})
		}
		listed, response, err := c.api.Apps.ListRepos(ctx, &page)
		return listed.GetRepositories(), response, err
	}) {
		if err != nil {
			return all, errors.Wrap(err, "listing repositories")
		}
		for _, repository := range page {
			if !repository.GetArchived() && !repository.GetDisabled() {
				all = append(all, repository.GetFullName())
			}
		}
	}
	return all, nil
}
