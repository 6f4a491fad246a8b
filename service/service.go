// Package service is the REST API: routes, authentication and the OpenAPI description.
package service

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units"
)

const (
	base = "/api/v1"

	smallBody   = 64 << 10
	largeBody   = spec.MaxFileBytes
	bodyTimeout = 30 * time.Second
	// requestTimeout outlasts the longest wait that a request can ask for.
	requestTimeout = time.Minute
	readyTimeout   = 2 * time.Second
)

type service struct {
	fleet *fleet.Fleet
	units *units.Units
	api   huma.API
}

// New returns the handler of every route.
func New(f *fleet.Fleet, u *units.Units, agents Agents) http.Handler {
	mux := http.NewServeMux()
	s := &service{fleet: f, units: u, api: humago.New(mux, apiConfig())}
	s.api.UseMiddleware(s.measure, s.authoriseThroughOutage())
	s.healthRoutes()
	s.metricsRoute(u.Metrics().WithFleet())
	s.settingsRoutes()
	s.checkRoute()
	s.taskRoutes()
	s.hostRoutes()
	s.jobRoutes()
	s.tokenRoutes()
	s.agentRoutes()
	s.binaryRoute(agents)
	s.netbootRoutes()
	s.githubRoutes()
	return explainUnrouted(mux)
}

// route describes an operation. Only the roles that it lists may use it.
type route struct {
	method, path string
	id, summary  string
	roles        []model.Role
	status       int              // 200 unless set
	maxBody      int64            // smallBody unless set
	lenient      bool             // its body is not checked against the schema
	before       huma.Middlewares // after authorisation, and before the body is read
}

type reply[T any] struct {
	Body T
}

// handle registers a route whose handler returns the reply's body.
func handle[In, Out any](s *service, r route, handler func(context.Context, fleet.Caller, *In) (Out, error)) {
	operation := huma.Operation{
		Method: r.method, Path: r.path, OperationID: r.id, Summary: r.summary, DefaultStatus: r.status,
		BodyReadTimeout: bodyTimeout, SkipValidateBody: r.lenient, Middlewares: r.before,
		MaxBodyBytes: max(r.maxBody, smallBody),
	}
	if r.maxBody > smallBody {
		operation.Middlewares = append(operation.Middlewares, s.limitLargeBodies())
	}
	allow(&operation, r.roles)
	huma.Register(s.api, operation, func(ctx context.Context, in *In) (*reply[Out], error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		out, err := handler(ctx, callerOf(ctx), in)
		if err != nil {
			return nil, problem(ctx, r.id, err)
		}
		return &reply[Out]{Body: out}, nil
	})
}

type (
	nothing struct{}
	byID    struct {
		ID string `path:"id"`
	}
	withBody[T any] struct {
		Body T
	}
)

// list registers a route that returns pages.
func list[T any](s *service, kind string, roles []model.Role, page func(context.Context, model.Filter) (model.Page[T], error)) {
	r := route{method: http.MethodGet, path: base + "/" + kind, id: "list-" + kind, summary: "List " + kind, roles: roles}
	handle(s, r, func(ctx context.Context, _ fleet.Caller, filter *model.Filter) (model.Page[T], error) {
		if err := s.checkFilter(ctx, kind, filter); err != nil {
			return model.Page[T]{}, err
		}
		return page(ctx, *filter)
	})
}

type health struct {
	Status string `json:"status"`
}

func (s *service) healthRoutes() {
	handle(s, route{method: http.MethodGet, path: "/healthz", id: "health", summary: "Check that the process is alive", roles: anyone()},
		func(context.Context, fleet.Caller, *nothing) (health, error) { return health{Status: "ok"}, nil })
	handle(s, route{method: http.MethodGet, path: "/readyz", id: "ready", summary: "Check that the database answers", roles: anyone()},
		func(ctx context.Context, _ fleet.Caller, _ *nothing) (health, error) {
			ctx, cancel := context.WithTimeout(ctx, readyTimeout)
			defer cancel()
			if err := s.fleet.Store().Ping(ctx); err != nil {
				return health{}, err
			}
			_, err := s.fleet.Settings(ctx)
			return health{Status: "ok"}, err
		})
	s.descriptionRoute()
}
