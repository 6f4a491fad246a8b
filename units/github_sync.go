package units

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ci/github"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

// A pass starts no further run after this long, and leaves the rest to the next.
const syncTime = 4 * time.Minute

// githubSync checks the jobs and runners against GitHub's API, which makes up for events that never came.
func (u *Units) githubSync(ctx context.Context, request queue.Request, s *fleet.GitHubSnapshot, client *github.Client) (model.JobResult, error) {
	pass := syncPass{Units: u, s: s, client: client, dryRun: request.DryRun}
	listedAt := time.Now()
	listing, listErr := client.Runners(ctx) // which also learns the quota
	// Jobs come between, so that a runner which is listed as busy is mostly bound already.
	pass.note(pass.checkRepositories(ctx))
	if pass.note(listErr); listErr == nil {
		pass.note(pass.auditRunners(ctx, listedAt, listing))
	}
	result := model.JobResult{Decisions: pass.done, Summary: summary(request, "made", "make", "%d repairs, after checking %d of %d repositories and %d runners",
		len(pass.done), pass.checked, len(s.Rota.Checked), len(listing))}
	if request.DryRun {
		return result, pass.failure
	}
	limited, err := u.shareLimit(ctx, s, client, &s.Rota)
	if !limited.IsZero() {
		result.Summary += "; " + limitedSummary(limited)
	}
	return result, cmp.Or(err, pass.failure)
}

type syncPass struct {
	*Units
	s      *fleet.GitHubSnapshot
	client *github.Client
	dryRun bool

	checked  int
	done     []model.Decision
	failure  error
	failures int // in a row
}

// note keeps the first failure. One repository's must not keep the others from being checked.
func (p *syncPass) note(err error) {
	if p.failures++; err == nil {
		p.failures = 0
	} else if !errors.Is(err, github.ErrLimited) {
		p.failure = cmp.Or(p.failure, err)
	}
}

func (p *syncPass) mustStop() bool {
	return p.failures >= giveUpAfter || p.client.Quota().Low(time.Now()) || time.Since(p.s.Now) > syncTime
}

func (p *syncPass) checkRepositories(ctx context.Context) error {
	rota := &p.s.Rota
	if rota.Earn(p.client.Quota(), p.s.Now); rota.Credit <= 0 || p.mustStop() {
		return nil
	}
	open, active := map[string][]*ci.Job{}, map[string]bool{}
	for i := range p.s.Jobs {
		if job := &p.s.Jobs[i]; job.Status < ci.Completed {
			open[job.Repository], active[job.Repository] = append(open[job.Repository], job), true
		}
	}
	ctx, spent := github.Counting(ctx)
	defer func() { rota.Credit -= float64(spent()) }()
	repositories, err := p.client.Repositories(ctx)
	if err != nil {
		for _, turn := range rota.Checked {
			repositories = append(repositories, turn.Repository)
		}
	}
	rota.Order(slices.AppendSeq(repositories, maps.Keys(active)), active, p.s.Now)
	for i := range rota.Checked {
		turn := &rota.Checked[i]
		p.note(p.checkRepository(ctx, turn.Repository, open[turn.Repository]))
		if turn.At, p.checked = time.Now(), p.checked+1; float64(spent()) >= rota.Credit || p.mustStop() {
			break
		}
	}
	return err
}

// checkRepository lists the jobs of each run that is open, or that has a job which Muster thinks is.
func (p *syncPass) checkRepository(ctx context.Context, repository string, open []*ci.Job) error {
	runs, err := p.client.OpenRuns(ctx, repository)
	expected := map[int64][]*ci.Job{}
	for _, job := range open {
		runs, expected[job.RunID] = append(runs, job.RunID), append(expected[job.RunID], job)
	}
	runs = slices.Compact(slices.Sorted(slices.Values(runs)))
	// A pass may not reach them all. Runs that no event told of come first, and the others by chance.
	rand.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
	slices.SortStableFunc(runs, func(a, b int64) int { return min(len(expected[a]), 1) - min(len(expected[b]), 1) })
	for _, run := range runs {
		if p.mustStop() {
			break
		}
		p.note(p.checkRun(ctx, repository, run, expected[run]))
	}
	return err
}

func (p *syncPass) checkRun(ctx context.Context, repository string, run int64, expected []*ci.Job) error {
	sightings, err := p.client.Jobs(ctx, repository, run)
	if err != nil {
		return err
	}
	for _, job := range expected {
		if !slices.ContainsFunc(sightings, func(s ci.Sighting) bool { return s.ID == job.ID }) {
			sightings = append(sightings, ci.Sighting{Facts: job.Facts, Unlisted: true})
		}
	}
	news, err := p.fleet.SeeJobs(ctx, sightings, p.dryRun)
	p.done = append(p.done, news...)
	return err
}

// auditRunners reads the records after the listing, so a registration that is under way is in them.
func (p *syncPass) auditRunners(ctx context.Context, listedAt time.Time, listing []ci.Registration) error {
	runners, err := p.fleet.Store().GitHubRunners(ctx)
	if err != nil {
		return err
	}
	strays, findings := ci.Audit(p.s.Settings.Installation, listedAt, listing, runners)
	for _, found := range findings {
		p.done = append(p.done, model.Decision{Action: "correct", Subject: found.Task, Reason: fmt.Sprintf("by GitHub's list, busy is %t and silent is %t", found.Busy, found.Suspect)})
	}
	if !p.dryRun && len(findings) > 0 {
		err = p.fleet.CorrectRunners(ctx, findings)
	}
	for _, stray := range strays {
		if p.s.Settings.Paused || p.failures >= giveUpAfter || time.Since(p.s.Now) > 2*syncTime {
			break
		}
		removal, failure := github.Removed, error(nil)
		if !p.dryRun {
			removal, failure = p.client.Deregister(ctx, stray.ID, stray.Name)
		}
		if p.note(failure); failure == nil && removal == github.Removed {
			p.done = append(p.done, model.Decision{Action: "deregister", Subject: stray.Name, Reason: "no task will use it"})
		}
	}
	return err
}
