package service

import (
	"context"
	"net/http"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/audit"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

type checkInput struct {
	After string `query:"after" maxLength:"1024" doc:"The next of the part before."`
}

func (s *service) checkRoute(db *store.Store) {
	handle(s, route{method: http.MethodGet, path: base + "/check", id: "check", summary: "Audit one part of the database", action: auth.Administer},
		func(ctx context.Context, _ auth.Principal, in *checkInput) (model.Audit, error) {
			part, err := audit.Part(ctx, db, in.After)
			if errors.Is(err, audit.ErrNoSuchPart) {
				return part, fleet.Refuse(fleet.Invalid, "%s", err)
			}
			return part, err
		})
}
