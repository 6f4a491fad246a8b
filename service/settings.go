package service

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

type applyInput struct {
	DryRun bool `query:"dry_run" doc:"Return the difference and change nothing."`
	Body   model.Config
}

type difference struct {
	Changes []model.Change `json:"changes"`
}

type configWriter interface {
	Apply(ctx context.Context, by string, config *model.Config, dryRun bool) ([]model.Change, error)
	SetPaused(ctx context.Context, by string, paused bool) error
}

type storedSettings interface {
	Settings(context.Context) (*store.Settings, error)
}

func (s *service) settingsRoutes(config configWriter, db storedSettings) {
	status := func(ctx context.Context) (model.Status, error) {
		settings, err := db.Settings(ctx)
		if err != nil {
			return model.Status{}, err
		}
		return model.Status{Installation: settings.Installation, Paused: settings.Paused, Format: settings.Format}, nil
	}
	setPaused := func(paused bool) func(context.Context, auth.Principal, *nothing) (model.Status, error) {
		return func(ctx context.Context, caller auth.Principal, _ *nothing) (model.Status, error) {
			if err := config.SetPaused(ctx, caller.Name(), paused); err != nil {
				return model.Status{}, err
			}
			return status(ctx)
		}
	}
	handle(s, route{method: http.MethodGet, path: base + "/status", id: "get-status", summary: "Get the installation's status", action: auth.Read},
		func(ctx context.Context, _ auth.Principal, _ *nothing) (model.Status, error) { return status(ctx) })
	handle(s, route{method: http.MethodPost, path: base + "/pause", id: "pause", summary: "Stop ending hosts and requeueing tasks", action: auth.Administer}, setPaused(true))
	handle(s, route{method: http.MethodPost, path: base + "/resume", id: "resume", summary: "End a pause", action: auth.Administer}, setPaused(false))
	handle(s, route{method: http.MethodPut, path: base + "/config", id: "apply", summary: "Apply settings", action: auth.Administer, maxBody: largeBody},
		func(ctx context.Context, caller auth.Principal, in *applyInput) (difference, error) {
			changes, err := config.Apply(ctx, caller.Name(), &in.Body, in.DryRun)
			return difference{Changes: changes}, err
		})
}
