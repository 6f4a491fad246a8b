package service

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/musterfleet/muster/service/auth"
)

const (
	metricsID = "metrics"
	// statusAbandoned stands, as in nginx, for a request whose client did not wait for the answer.
	statusAbandoned = 499
)

func (s *service) metricsRoute(exposition http.Handler) {
	operation := huma.Operation{
		Method: http.MethodGet, Path: "/metrics", OperationID: metricsID, Summary: "Get metrics for Prometheus",
		Responses: map[string]*huma.Response{"200": {Description: "Prometheus's text format.", Content: map[string]*huma.MediaType{
			"text/plain": {Schema: &huma.Schema{Type: huma.TypeString}},
		}}},
	}
	allow(&operation, auth.Read)
	huma.Register(s.api, operation, func(context.Context, *nothing) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			r, w := humago.Unwrap(stream)
			exposition.ServeHTTP(w, r)
		}}, nil
	})
}

type requestCounter interface {
	CountRequest(route string, status int, took time.Duration)
}

// measure comes before authorisation, so that refusals count too.
func (s *service) measure(request huma.Context, next func(huma.Context)) {
	began := time.Now()
	next(request)
	status := cmp.Or(request.Status(), http.StatusOK) // a stream sets none
	if status >= http.StatusInternalServerError && request.Context().Err() != nil {
		status = statusAbandoned
	}
	s.requests.CountRequest(request.Operation().OperationID, status, time.Since(began))
}
