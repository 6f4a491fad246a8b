package service

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// A report holds its output in base64, beside its entries.
const maxAgentBody = 3 * protocol.MaxReportOutput

type agentInput[T any] struct {
	Version int `header:"Muster-Agent-Protocol"`
	Body    T
}

// A host's routes take its id from its token, so it can name no other host.
func (s *service) agentRoutes() {
	hosts := []model.Role{model.RoleHost, fleet.RoleAttempt}
	joiners := []model.Role{model.RoleEnrol, model.RoleAdmin, fleet.RoleLaunched}
	handleAgent(s, route{path: protocol.JoinPath, id: "agent-join", summary: "Enrol a machine", roles: joiners},
		func(ctx context.Context, caller fleet.Caller, join protocol.Join) (protocol.Joined, error) {
			id, err := s.fleet.Join(ctx, caller, join)
			return protocol.Joined{Host: id}, err
		})
	handleAgent(s, route{path: protocol.PollPath, id: "agent-poll", summary: "Wait for a host's orders", roles: hosts, maxBody: maxAgentBody},
		func(ctx context.Context, caller fleet.Caller, poll protocol.Poll) (protocol.Orders, error) {
			if caller.Role == fleet.RoleAttempt {
				return s.fleet.PollBooted(ctx, fleet.AttemptOf(caller.User), poll)
			}
			return s.fleet.Poll(ctx, caller.User, poll)
		})
	handleAgent(s, route{path: protocol.ReportPath, id: "agent-report", summary: "Report a host's progress", roles: hosts, maxBody: maxAgentBody},
		func(ctx context.Context, caller fleet.Caller, report protocol.Report) (protocol.Acks, error) {
			if caller.Role == fleet.RoleAttempt {
				return s.fleet.ReportBooted(ctx, fleet.AttemptOf(caller.User), report)
			}
			return s.fleet.Report(ctx, caller.User, report)
		})
}

// handleAgent lets unknown fields pass, as it must while agents and servers of two releases meet.
func handleAgent[In, Out any](s *service, r route, handler func(context.Context, fleet.Caller, In) (Out, error)) {
	r.method, r.lenient, r.before = http.MethodPost, true, huma.Middlewares{s.checkProtocol}
	handle(s, r, func(ctx context.Context, caller fleet.Caller, in *agentInput[In]) (Out, error) {
		return handler(ctx, caller, in.Body)
	})
}

// checkProtocol comes before the body, which another version may shape differently.
func (s *service) checkProtocol(request huma.Context, next func(huma.Context)) {
	version, _ := strconv.Atoi(request.Header(protocol.VersionHeader))
	if version >= protocol.OldestVersion && version <= protocol.Version {
		next(request)
		return
	}
	_ = huma.WriteErr(s.api, request, http.StatusUpgradeRequired, fmt.Sprintf(
		"this agent speaks protocol %d, and this server takes %d to %d: upgrade servers first, and then agents",
		version, protocol.OldestVersion, protocol.Version))
}
