package service

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/service/auth"
)

type health struct {
	Status string `json:"status"`
}

type pinger interface {
	Ping(context.Context) error
}

func (s *service) healthRoutes(db pinger) {
	handle(s, route{method: http.MethodGet, path: "/healthz", id: "health", summary: "Check that the process is alive", action: auth.Public},
		func(context.Context, auth.Principal, *nothing) (health, error) { return health{Status: "ok"}, nil })
	handle(s, route{method: http.MethodGet, path: "/readyz", id: "ready", summary: "Check that the database answers", action: auth.Public},
		func(ctx context.Context, _ auth.Principal, _ *nothing) (health, error) {
			ctx, cancel := context.WithTimeout(ctx, readyTimeout)
			defer cancel()
			if err := db.Ping(ctx); err != nil {
				return health{}, err
			}
			_, err := s.settings.Get(ctx)
			return health{Status: "ok"}, err
		})
	s.descriptionRoute()
}
