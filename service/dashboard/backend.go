package dashboard

import (
	"context"
	"time"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/fleet/view"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

// Backend is what the pages need of a process.
type Backend struct {
	View     *view.View
	Sessions *auth.Sessions
	Settings interface {
		Get(context.Context) (*fleet.Settings, error)
	}
	Pools interface {
		Get(ctx context.Context, name string) (*store.Pool, error)
		All(context.Context) ([]store.Pool, error)
		List(context.Context, model.Filter) (model.Page[store.Pool], error)
	}
	Queue interface {
		Since(context.Context) (map[string]time.Time, error)
	}
	Events interface {
		List(context.Context, model.Filter) (model.Page[model.Event], error)
	}
	Tasks interface {
		Cancel(ctx context.Context, by, id string) (model.Task, error)
	}
	Hosts interface {
		Act(ctx context.Context, by, id string, action model.HostAction, force bool) (model.Host, error)
	}
	Jobs interface {
		Job(ctx context.Context, id string) (model.Job, error)
		Jobs(context.Context, model.Filter) (model.Page[model.Job], error)
		FleetWide(model.JobType) bool
		Trigger(ctx context.Context, by string, job model.JobType, pool string, trigger model.Trigger) (model.Job, error)
	}
}
