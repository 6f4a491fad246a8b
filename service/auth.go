package service

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

// unauthenticated stands, in a route's roles, for a request with no token. A route with no roles admits nobody.
const unauthenticated model.Role = "anyone"

func anyone() []model.Role     { return []model.Role{unauthenticated} }
func admins() []model.Role     { return []model.Role{model.RoleAdmin} }
func submitters() []model.Role { return []model.Role{model.RoleAdmin, model.RoleSubmitter} }
func readers() []model.Role    { return append(submitters(), model.RoleReadOnly) }

// rolesKey also shows a route's roles in the OpenAPI description.
const rolesKey = "x-roles"

type callerKey struct{}

func allow(operation *huma.Operation, roles []model.Role) {
	operation.Extensions = map[string]any{rolesKey: roles}
	if !slices.Contains(roles, unauthenticated) {
		operation.Security = []map[string][]string{{bearerScheme: {}}}
	}
}

func callerOf(ctx context.Context) fleet.Caller {
	caller, _ := ctx.Value(callerKey{}).(fleet.Caller)
	return caller
}

// authorise runs before the body is read.
func (s *service) authorise(request huma.Context, next func(huma.Context)) {
	operation := request.Operation()
	roles, _ := operation.Extensions[rolesKey].([]model.Role)
	if slices.Contains(roles, unauthenticated) {
		next(request)
		return
	}
	caller, err := s.identify(request)
	if err == nil && !slices.Contains(roles, caller.Role) {
		err = fleet.Refuse(fleet.Forbidden, "this token has the role %s, and it takes %s to %s",
			caller.Role, listRoles(roles), strings.ToLower(operation.Summary[:1])+operation.Summary[1:])
	}
	if err != nil {
		refusal := problem(request.Context(), operation.OperationID, err)
		if refusal.GetStatus() == http.StatusUnauthorized {
			request.SetHeader("WWW-Authenticate", "Bearer")
		}
		_ = huma.WriteErr(s.api, request, refusal.GetStatus(), refusal.Error())
		return
	}
	next(huma.WithValue(request, callerKey{}, caller))
}

func (s *service) identify(request huma.Context) (fleet.Caller, error) {
	scheme, secret, _ := strings.Cut(request.Header("Authorization"), " ")
	if secret = strings.TrimSpace(secret); !strings.EqualFold(scheme, "Bearer") || secret == "" {
		return fleet.Caller{}, fleet.Refuse(fleet.Unauthenticated, "this route needs a token: set MUSTER_TOKEN, or send the header Authorization: Bearer TOKEN")
	}
	return s.fleet.Authenticate(request.Context(), secret)
}

func listRoles(roles []model.Role) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(roles), "[]"), " ", " or ")
}
