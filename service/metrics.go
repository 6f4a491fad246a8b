package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store"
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

// authoriseThroughOutage is authorise, except that while the database is down a token that has been scraping may go
// on. Otherwise nobody could be told that it is down.
func (s *service) authoriseThroughOutage(changes *store.Feed[store.Change]) func(huma.Context, func(huma.Context)) {
	var scrapers sync.Map // the hashes of their tokens
	changes.Subscribe(func(change store.Change) {
		if change.Settings { // one of them may have been revoked
			scrapers.Clear()
		}
	})
	trusted := func(ctx context.Context, secret string) bool {
		ctx, cancel := context.WithTimeout(ctx, readyTimeout)
		defer cancel()
		hash := sha256.Sum256([]byte(secret))
		caller, err := s.tokens.Authenticate(ctx, secret)
		if refusal := new(fleet.Refusal); errors.As(err, &refusal) {
			scrapers.Delete(hash)
		} else if err == nil && auth.Authorise(caller, auth.Request{Action: auth.Read}) == nil {
			scrapers.Store(hash, true)
		}
		_, known := scrapers.Load(hash)
		return known
	}
	return func(request huma.Context, next func(huma.Context)) {
		if request.Operation().OperationID == metricsID {
			if secret, ok := strings.CutPrefix(request.Header("Authorization"), "Bearer "); ok && trusted(request.Context(), secret) {
				next(request)
				return
			}
		}
		s.authorise(request, next)
	}
}
