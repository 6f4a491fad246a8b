package service

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

func (s *service) tokenRoutes() {
	handle(s, route{method: http.MethodPost, path: base + "/tokens", id: "create-token", summary: "Create a token", roles: admins(), status: http.StatusCreated},
		func(ctx context.Context, caller fleet.Caller, in *withBody[model.TokenSpec]) (model.Token, error) {
			return s.fleet.AddToken(ctx, caller.User, in.Body, fleet.NewSecret())
		})
	list(s, "tokens", admins(), s.fleet.Store().ListTokens)
	handle(s, route{method: http.MethodDelete, path: base + "/tokens/{id}", id: "revoke-token", summary: "Revoke a token", roles: admins()},
		func(ctx context.Context, caller fleet.Caller, in *byID) (model.Token, error) {
			return s.fleet.RevokeToken(ctx, caller, in.ID)
		})
}
