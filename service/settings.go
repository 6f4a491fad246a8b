package service

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

type byPool struct {
	Pool string `path:"pool"`
}

type applyInput struct {
	DryRun bool `query:"dry_run" doc:"Return the difference and change nothing."`
	Body   model.Config
}

type difference struct {
	Changes []model.Change `json:"changes"`
}

func (s *service) settingsRoutes() {
	handle(s, route{method: http.MethodGet, path: base + "/status", id: "get-status", summary: "Get the installation's status", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, _ *nothing) (model.Status, error) { return s.status(ctx) })
	handle(s, route{method: http.MethodPost, path: base + "/pause", id: "pause", summary: "Stop ending hosts and requeueing tasks", roles: admins()}, s.setPaused(true))
	handle(s, route{method: http.MethodPost, path: base + "/resume", id: "resume", summary: "End a pause", roles: admins()}, s.setPaused(false))
	handle(s, route{method: http.MethodPut, path: base + "/config", id: "apply", summary: "Apply settings", roles: admins(), maxBody: largeBody},
		func(ctx context.Context, caller fleet.Caller, in *applyInput) (difference, error) {
			changes, err := s.fleet.Apply(ctx, caller.User, &in.Body, in.DryRun)
			return difference{Changes: changes}, err
		})

	list(s, "pools", readers(), s.fleet.Pools)
	handle(s, route{method: http.MethodGet, path: base + "/pools/{pool}", id: "get-pool", summary: "Get a pool", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, in *byPool) (model.PoolStatus, error) {
			return s.fleet.Pool(ctx, in.Pool)
		})
	handle(s, route{method: http.MethodDelete, path: base + "/pools/{pool}", id: "delete-pool", summary: "Drain and delete a pool", roles: admins(), status: http.StatusAccepted},
		func(ctx context.Context, caller fleet.Caller, in *byPool) (model.PoolStatus, error) {
			return s.fleet.DeletePool(ctx, caller, in.Pool)
		})
	handle(s, route{method: http.MethodGet, path: base + "/costs", id: "get-costs", summary: "Report host time and its price", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, query *model.CostQuery) (model.Page[model.Cost], error) {
			rows, err := s.fleet.Costs(ctx, *query)
			if err == nil && len(rows) == 0 { // a pool's costs can outlast its other records
				err = s.checkPools(ctx, query.Pool)
			}
			return model.Page[model.Cost]{Items: rows}, err
		})
	handle(s, route{method: http.MethodGet, path: base + "/why/{id}", id: "why", summary: "Explain a task, host or pool", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, in *byID) (model.Explanation, error) {
			return s.fleet.Why(ctx, in.ID)
		})
	list(s, "users", readers(), s.fleet.Users)
	list(s, "events", readers(), s.fleet.Store().ListEvents)
}

func (s *service) status(ctx context.Context) (model.Status, error) {
	settings, err := s.fleet.Store().Settings(ctx)
	if err != nil {
		return model.Status{}, err
	}
	return model.Status{Installation: settings.Installation, Paused: settings.Paused, Format: settings.Format}, nil
}

func (s *service) setPaused(paused bool) func(context.Context, fleet.Caller, *nothing) (model.Status, error) {
	return func(ctx context.Context, caller fleet.Caller, _ *nothing) (model.Status, error) {
		if err := s.fleet.SetPaused(ctx, caller.User, paused); err != nil {
			return model.Status{}, err
		}
		return s.status(ctx)
	}
}
