package ci

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Webhook takes a delivery, and returns a sentence for the system's list of deliveries.
func (s *Service) Webhook(ctx context.Context, header http.Header, body []byte) (string, error) {
	system, settings, err := s.connect(ctx)
	if system == nil {
		return "", cmp.Or(err, fleet.Refuse(fleet.NotFound, "%s", s.notConfigured()))
	}
	sighting, err := system.ReadWebhook(header, body)
	if errors.Is(err, ErrIgnored) {
		return err.Error(), nil
	}
	if err != nil {
		return "", err
	}
	// A job that has started or ended is passed on even if no runner matches, since earlier settings may have stored it.
	switch concerns := system.concerns(settings.Installation, sighting); {
	case !system.Covers(sighting.Repository):
		return "ignored: the repository is outside the org or repo of the settings", nil
	case concerns || sighting.Status > record.CIQueued:
		if _, err := s.See(ctx, []Sighting{sighting}, false); err != nil || concerns {
			return "stored", err
		}
	}
	return "ignored: no entry of runners has all of the job's labels", nil
}

// concerns reports whether a job is one that Muster has runners for, or one that a runner of its own took.
func (c *connection) concerns(installation string, job Sighting) bool {
	return c.Covers(job.Repository) && (Match(c.Kinds, job.Labels) != nil || TaskOf(installation, job.RunnerName) != "")
}

// See stores what events or the API say of jobs, and returns what was news.
func (s *Service) See(ctx context.Context, sightings []Sighting, dryRun bool) ([]model.Decision, error) {
	system, settings, err := s.connect(ctx)
	if system == nil || len(sightings) == 0 {
		return nil, err
	}
	keys := make([]string, len(sightings))
	for i := range sightings {
		keys[i] = sightings[i].Key()
	}
	return fleet.WriteFor(ctx, s.fleet.Writer, store.Reads{CIJobs: map[string][]string{s.name: keys}}, func(tx fleet.Tx, news *[]model.Decision) error {
		jobs := tx.CI(s.name).Jobs
		for _, seen := range sightings {
			job := jobs.Get(seen.Key())
			if job == nil && !system.concerns(settings.Installation, seen) {
				continue
			}
			job = cmp.Or(job, &record.CIJob{})
			before := job.Status
			if !See(job, seen, TaskOf(settings.Installation, seen.RunnerName), tx.Now) {
				continue
			}
			jobs.Save(job.Key, job)
			tx.TriggerJob(MatchJob(s.name), "")
			if job.Status != before {
				*news = append(*news, model.Decision{Action: "note", Subject: job.Key, Reason: fmt.Sprintf("%s is %s", describeJob(job), job.Status)})
			}
		}
		if dryRun {
			return fleet.ErrDryRun
		}
		return nil
	})
}

func describeJob(job *record.CIJob) string {
	return fmt.Sprintf("job %d (%s) of %s", job.ID, job.Name, job.Repository)
}
