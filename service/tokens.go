package service

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

type tokenAdmin interface {
	Add(ctx context.Context, by string, asked model.TokenSpec, secret string) (model.Token, error)
	List(context.Context, model.Filter) (model.Page[model.Token], error)
	Revoke(ctx context.Context, by, id string) (model.Token, error)
}

func (s *service) tokenRoutes(tokens tokenAdmin) {
	handle(s, route{method: http.MethodPost, path: base + "/tokens", id: "create-token", summary: "Create a token", action: auth.Administer, status: http.StatusCreated},
		func(ctx context.Context, caller auth.Principal, in *withBody[model.TokenSpec]) (model.Token, error) {
			return tokens.Add(ctx, caller.Name(), in.Body, auth.NewSecret())
		})
	list(s, "tokens", auth.Administer, tokens.List)
	handle(s, route{method: http.MethodDelete, path: base + "/tokens/{id}", id: "revoke-token", summary: "Revoke a token", action: auth.Administer},
		func(ctx context.Context, caller auth.Principal, in *byID) (model.Token, error) {
			return tokens.Revoke(ctx, caller.Name(), in.ID)
		})
}
