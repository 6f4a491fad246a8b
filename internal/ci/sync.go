package ci

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// A pass starts no further run after this long, and leaves the rest to the next.
const syncTime = 4 * time.Minute

// Sync checks the jobs and runners against the system's API, which makes up for events that never came.
func (s *Service) Sync(ctx context.Context, dryRun bool) (model.JobResult, error) {
	p, err := s.Load(ctx)
	if p == nil {
		return model.JobResult{Summary: s.notConfigured()}, err
	}
	pass := syncPass{service: s, Pass: p, dryRun: dryRun}
	listedAt := s.clock.Now()
	listing, listErr := p.system.Runners(ctx) // which also learns the quota
	// Jobs are checked before the listing is audited, so that the job of a busy runner is usually known by then.
	pass.note(pass.checkRepositories(ctx))
	if pass.note(listErr); listErr == nil {
		pass.note(pass.auditRunners(ctx, listedAt, listing))
	}
	result := model.JobResult{Decisions: pass.done, Summary: fmt.Sprintf("%s %d repairs, after checking %d of %d repositories and %d runners",
		made(dryRun), len(pass.done), pass.checked, len(p.state.Schedule.Checked), len(listing))}
	if dryRun {
		return result, pass.failure
	}
	limited, err := s.shareLimit(ctx, p, &p.state.Schedule)
	if !limited.IsZero() {
		result.Summary += "; " + s.limitedSummary(limited)
	}
	return result, cmp.Or(err, pass.failure)
}

type syncPass struct {
	*Pass
	service *Service
	dryRun  bool

	checked  int
	done     []model.Decision
	failure  error
	failures int // in a row
}

// note keeps the first failure. One repository's must not keep the others from being checked.
func (p *syncPass) note(err error) {
	if p.failures++; err == nil {
		p.failures = 0
	} else if !errors.Is(err, ErrLimited) {
		p.failure = cmp.Or(p.failure, err)
	}
}

func (p *syncPass) mustStop() bool {
	return p.failures >= giveUpAfter || p.system.Quota().Low(p.service.clock.Now()) || p.service.clock.Since(p.Now) > syncTime
}

func (p *syncPass) checkRepositories(ctx context.Context) error {
	schedule := &p.state.Schedule
	if Earn(schedule, p.system.Quota(), p.Now); schedule.Credit <= 0 || p.mustStop() {
		return nil
	}
	open, active := map[string][]*record.CIJob{}, map[string]bool{}
	for i := range p.Jobs {
		if job := &p.Jobs[i]; job.Status < record.CICompleted {
			open[job.Repository], active[job.Repository] = append(open[job.Repository], job), true
		}
	}
	ctx, spent := Counting(ctx)
	defer func() { schedule.Credit -= float64(spent()) }()
	repositories, err := p.system.Repositories(ctx)
	if err != nil {
		for _, check := range schedule.Checked {
			repositories = append(repositories, check.Repository)
		}
	}
	Order(schedule, slices.AppendSeq(repositories, maps.Keys(active)), active, p.Now)
	for i := range schedule.Checked {
		check := &schedule.Checked[i]
		p.note(p.checkRepository(ctx, check.Repository, open[check.Repository]))
		if check.At, p.checked = p.service.clock.Now(), p.checked+1; float64(spent()) >= schedule.Credit || p.mustStop() {
			break
		}
	}
	return err
}

// checkRepository lists the jobs of each run that is open, or that has a job which Muster thinks is.
func (p *syncPass) checkRepository(ctx context.Context, repository string, open []*record.CIJob) error {
	runs, err := p.system.OpenRuns(ctx, repository)
	expected := map[int64][]*record.CIJob{}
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

func (p *syncPass) checkRun(ctx context.Context, repository string, run int64, expected []*record.CIJob) error {
	sightings, err := p.system.Jobs(ctx, repository, run)
	if err != nil {
		return err
	}
	for _, job := range expected {
		if !slices.ContainsFunc(sightings, func(s Sighting) bool { return s.ID == job.ID }) {
			sightings = append(sightings, Sighting{CIFacts: job.CIFacts, Unlisted: true})
		}
	}
	news, err := p.service.See(ctx, sightings, p.dryRun)
	p.done = append(p.done, news...)
	return err
}

// auditRunners reads the records after the listing, so a registration that is under way is in them.
func (p *syncPass) auditRunners(ctx context.Context, listedAt time.Time, listing []Registration) error {
	runners, err := p.service.db.CI(p.service.name).Runners(ctx)
	if err != nil {
		return err
	}
	strays, findings := Audit(p.settings.Installation, listedAt, listing, runners)
	for _, found := range findings {
		p.done = append(p.done, model.Decision{Action: "correct", Subject: found.Task, Reason: fmt.Sprintf("by the system's list, busy is %t and silent is %t", found.Busy, found.Suspect)})
	}
	if !p.dryRun && len(findings) > 0 {
		err = p.service.correctRunners(ctx, findings)
	}
	for _, stray := range strays {
		if p.settings.Paused || p.failures >= giveUpAfter || p.service.clock.Since(p.Now) > 2*syncTime {
			break
		}
		removal, failure := Removed, error(nil)
		if !p.dryRun {
			removal, failure = p.system.Deregister(ctx, stray.ID, stray.Name)
		}
		if p.note(failure); failure == nil && removal == Removed {
			p.done = append(p.done, model.Decision{Action: "deregister", Subject: stray.Name, Reason: "no task will use it"})
		}
	}
	return err
}
