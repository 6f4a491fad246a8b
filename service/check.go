package service

import (
	"context"
	"net/http"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store/audit"
	"github.com/musterfleet/muster/model"
)

type checkInput struct {
	After string `query:"after" maxLength:"1024" doc:"The next of the part before."`
}

func (s *service) checkRoute() {
	handle(s, route{method: http.MethodGet, path: base + "/check", id: "check", summary: "Audit one part of the database", roles: admins()},
		func(ctx context.Context, _ fleet.Caller, in *checkInput) (model.Audit, error) {
			part, err := audit.Part(ctx, s.fleet.Store(), in.After)
			if errors.Is(err, audit.ErrNoSuchPart) {
				return part, fleet.Refuse(fleet.Invalid, "%s", err)
			}
			return part, err
		})
}
