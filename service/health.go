package service

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/words"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

// stuckAfter is how long writes may wait, or keep failing, before the process is no longer ready.
const stuckAfter = model.Duration(10 * time.Second)

type health struct {
	Status string `json:"status"`
}

type databaseHealth interface {
	Ping(context.Context) error
	WriteBacklog() store.WriteBacklog
	WriteFailures() store.WriteFailures
}

func (s *service) healthRoutes() {
	handle(s, route{method: http.MethodGet, path: "/healthz", id: "health", summary: "Check that the process is alive", action: auth.Public},
		func(context.Context, auth.Principal, *nothing) (health, error) { return health{Status: "ok"}, nil })
	handle(s, route{method: http.MethodGet, path: "/readyz", id: "ready", summary: "Check that the database answers and stores changes", action: auth.Public},
		func(ctx context.Context, _ auth.Principal, _ *nothing) (health, error) {
			if err := s.refuseIfStuck(); err != nil {
				return health{}, err
			}
			ctx, cancel := context.WithTimeout(ctx, readyTimeout)
			defer cancel()
			if err := s.db.Ping(ctx); err != nil {
				return health{}, err
			}
			_, err := s.settings.Get(ctx)
			return health{Status: "ok"}, err
		})
	s.descriptionRoute()
}

func (s *service) writes() model.Writes {
	backlog := s.db.WriteBacklog()
	return model.Writes{
		Waiting:    backlog.Writes,
		OldestWait: model.Duration(backlog.Oldest.Truncate(time.Millisecond)),
		FailingFor: model.Duration(s.db.WriteFailures().For.Truncate(time.Millisecond)),
	}
}

func (s *service) refuseIfStuck() error {
	if cause := whyStuck(s.writes()); cause != "" {
		return huma.Error503ServiceUnavailable(cause)
	}
	return nil
}

// whyStuck returns "" while writes are being stored. Anyone may read its text, so that quotes no error.
func whyStuck(writes model.Writes) string {
	const advice = ": check MongoDB, and see the server's log"
	switch {
	case writes.OldestWait >= stuckAfter:
		return fmt.Sprintf("writes are stuck or far behind, with %d waiting and the oldest for %s", writes.Waiting, words.Span(time.Duration(writes.OldestWait))) + advice
	case writes.FailingFor >= stuckAfter:
		return "writes have been failing for " + words.Span(time.Duration(writes.FailingFor)) + advice
	}
	return ""
}
