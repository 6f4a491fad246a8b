package service

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

type hostActionInput struct {
	ID     string `path:"id"`
	Action string `path:"action" enum:"cordon,uncordon,drain,keep,unkeep,terminate"`
	Force  bool   `query:"force" doc:"Terminate a busy host, and requeue its tasks."`
}

type hostUpdateInput struct {
	ID   string `path:"id"`
	Body model.HostUpdate
}

func (s *service) hostRoutes() {
	list(s, "hosts", readers(), s.fleet.ListHosts)
	handle(s, route{method: http.MethodGet, path: base + "/hosts/{id}", id: "get-host", summary: "Get a host, by id or name", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, in *byID) (model.Host, error) {
			h, err := s.fleet.Host(ctx, in.ID)
			return h.API(), err
		})
	handle(s, route{method: http.MethodPost, path: base + "/hosts/{id}/{action}", id: "act-on-host", summary: "Cordon, drain, keep or terminate a host", roles: admins()},
		func(ctx context.Context, caller fleet.Caller, in *hostActionInput) (model.Host, error) {
			h, err := s.fleet.ActOnHost(ctx, caller, in.ID, model.HostAction(in.Action), in.Force)
			return h.API(), err
		})
	handle(s, route{method: http.MethodPatch, path: base + "/hosts/{id}", id: "update-host", summary: "Change a physical machine's pools or labels", roles: admins()},
		func(ctx context.Context, caller fleet.Caller, in *hostUpdateInput) (model.Host, error) {
			h, err := s.fleet.UpdateHost(ctx, caller, in.ID, in.Body)
			return h.API(), err
		})
}
