package ci

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jonboulle/clockwork"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
)

// Service is one process's dealings with one CI system.
type Service struct {
	*driver
	fleet *fleet.Fleet
	db    *store.Store
	clock clockwork.Clock

	mutex  sync.Mutex
	latest *connection
}

// NewServices returns a Service for each registered system, whether or not the settings have a section for it.
func NewServices(f *fleet.Fleet, db *store.Store) (all []*Service) {
	for _, name := range Names() {
		all = append(all, &Service{driver: drivers[name], fleet: f, db: db, clock: db.Clock()})
	}
	return all
}

// Name is the system's, as in its settings.
func (s *Service) Name() string { return s.name }

// Title is the system's name in a sentence.
func (s *Service) Title() string { return s.title }

// Configured reports whether the settings have a section for the system.
func (s *Service) Configured(settings *fleet.Settings) bool { return settings.CI[s.name] != nil }

func (s *Service) notConfigured() string { return "there is no " + s.path + " section in the settings" }

// connection is a System for as long as its settings stay the same, since it holds tokens and rate limits.
type connection struct {
	System
	Description
	section store.Section

	mutex       sync.Mutex
	outage      backoff.ExponentialBackOff
	pausedUntil time.Time
}

// connect returns no connection while the system is not configured.
func (s *Service) connect(ctx context.Context) (*connection, *fleet.Settings, error) {
	settings, err := s.fleet.Settings.Get(ctx)
	if err != nil || !s.Configured(settings) {
		return nil, settings, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if section := settings.CI[s.name]; s.latest == nil || !bytes.Equal(section, s.latest.section) {
		described, describeErr := s.describe(section)
		system, openErr := s.open(section)
		if err := cmp.Or(describeErr, openErr); err != nil {
			return nil, settings, err
		}
		s.latest = &connection{System: system, Description: described, section: section,
			outage: backoff.ExponentialBackOff{InitialInterval: 250 * time.Millisecond, Multiplier: 2, MaxInterval: 30 * time.Second}}
	}
	return s.latest, settings, nil
}

// Pass is the jobs and runners at one moment, and the means to act on them.
type Pass struct {
	Snapshot
	state    record.CIState
	settings *fleet.Settings
	system   *connection
}

// Load returns nil while the system is not configured.
func (s *Service) Load(ctx context.Context) (*Pass, error) {
	system, settings, err := s.connect(ctx)
	if system == nil {
		return nil, err
	}
	p, records := &Pass{Snapshot: Snapshot{Now: s.clock.Now(), Kinds: system.Kinds}, settings: settings, system: system}, s.db.CI(s.name)
	err = s.db.ReadSnapshot(ctx, func(ctx context.Context) error {
		state, err := records.State(ctx)
		if err != nil {
			return err
		}
		p.state = *state
		if p.Runners, err = records.Runners(ctx); err != nil {
			return err
		}
		var taken []string
		for i := range p.Runners {
			if p.Runners[i].Took {
				taken = append(taken, p.Runners[i].Job)
			}
		}
		p.Jobs, err = records.Jobs(ctx, taken)
		return err
	})
	if err != nil {
		return nil, err
	}
	system.WaitUntil(p.state.NotBefore) // a limit that another process has met
	return p, nil
}

// shareLimit returns when a rate limit that is in force ends, or zero. It tells other processes of a new one and,
// unless schedule is nil, of how far the periodic check has got.
func (s *Service) shareLimit(ctx context.Context, p *Pass, schedule *record.PollSchedule) (until time.Time, err error) {
	if until = p.system.WaitUntil(time.Time{}); until.After(p.state.NotBefore) || schedule != nil {
		err = s.fleet.Write(ctx, store.Reads{}, func(tx fleet.Tx) error {
			state := tx.CI(s.name).ChangeState()
			if until.After(state.NotBefore) {
				state.NotBefore = until
			}
			if schedule != nil {
				state.Schedule = *schedule
			}
			return nil
		})
	}
	if until.Before(s.clock.Now()) {
		return time.Time{}, err
	}
	return until, err
}

func (s *Service) limitedSummary(until time.Time) string {
	return s.title + "'s rate limit is reached until " + until.UTC().Format(time.TimeOnly+" MST")
}

func made(dryRun bool) string {
	if dryRun {
		return "would make"
	}
	return "made"
}

func atMost[T any](items []T, limit int, more *bool) []T {
	*more = *more || len(items) > limit
	return items[:min(len(items), limit)]
}
