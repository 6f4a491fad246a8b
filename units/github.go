package units

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ci/github"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

const noGitHubSummary = "there is no github section in the settings"

// githubJob is a job that calls GitHub.
type githubJob func(*Units, context.Context, queue.Request, *fleet.GitHubSnapshot, *github.Client) (model.JobResult, error)

// connected gives a job its snapshot and client, and does not run it without a github section.
func connected(job githubJob) func(*Units, context.Context, queue.Request) (model.JobResult, error) {
	return func(u *Units, ctx context.Context, request queue.Request) (model.JobResult, error) {
		s, err := u.fleet.GitHubSnapshot(ctx)
		if err != nil || s.Settings.GitHub == nil {
			return model.JobResult{Summary: noGitHubSummary}, err
		}
		client, err := u.github.connect(s)
		if err != nil {
			return model.JobResult{}, err
		}
		return job(u, ctx, request, s, client)
	}
}

// githubLink keeps a process's client for as long as the settings stay the same.
type githubLink struct {
	mutex      sync.Mutex
	settings   model.GitHub
	client     *github.Client
	failures   int // passes in a row in which GitHub answered nothing
	restsUntil time.Time
}

// connect returns a client that knows of the rate limits that other processes have met.
func (l *githubLink) connect(s *fleet.GitHubSnapshot) (*github.Client, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	settings := *s.Settings.GitHub
	if settings.Runners = nil; l.client == nil || !reflect.DeepEqual(settings, l.settings) {
		client, err := github.New(settings)
		if err != nil {
			return nil, err
		}
		l.client, l.settings, l.failures, l.restsUntil = client, settings, 0, time.Time{}
	}
	l.client.WaitUntil(s.NotBefore)
	return l.client, nil
}

// rest notes whether GitHub answered any request of a pass, and returns when to ask again.
func (l *githubLink) rest(answered bool) time.Time {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	const first, doublings = 250 * time.Millisecond, 7
	if l.failures++; answered {
		l.failures = 0
	}
	l.restsUntil = time.Now().Add(first<<min(l.failures, doublings) - first)
	return l.restsUntil
}

func (l *githubLink) resting() time.Time {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.restsUntil
}

func limitedSummary(until time.Time) string {
	return "GitHub's rate limit is reached until " + until.UTC().Format(time.TimeOnly+" MST")
}

// shareLimit returns when a rate limit that is in force ends, or zero. It tells other processes of a new one.
func (u *Units) shareLimit(ctx context.Context, s *fleet.GitHubSnapshot, client *github.Client, rota *ci.Rota) (until time.Time, err error) {
	if until = client.WaitUntil(time.Time{}); until.After(s.NotBefore) || rota != nil {
		err = u.fleet.ShareGitHubState(ctx, until, rota)
	}
	if until.Before(time.Now()) {
		until = time.Time{}
	}
	return until, err
}

func atMost[T any](items []T, limit int, more *bool) []T {
	*more = *more || len(items) > limit
	return items[:min(len(items), limit)]
}
