package service

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/guard"
	"github.com/musterfleet/muster/internal/protocol"
)

// parking lets a poll wait outside its route's handler. Every agent always has one open, and waiting at the bottom of
// the router's calls would hold a stack of 16 to 32 KiB for each.
type parking struct {
	http.ResponseWriter
	poll *fleet.OpenPoll
}

type parkingKey struct{}

// The handler's own answer is dropped once it has left a poll here.
func (p *parking) WriteHeader(status int) {
	if p.poll == nil {
		p.ResponseWriter.WriteHeader(status)
	}
}

func (p *parking) Write(data []byte) (int, error) {
	if p.poll != nil {
		return len(data), nil
	}
	return p.ResponseWriter.Write(data)
}

func (p *parking) Unwrap() http.ResponseWriter { return p.ResponseWriter }

func (s *service) beginPoll(ctx context.Context, host string, poll protocol.Poll) (protocol.Orders, error) {
	open, err := s.fleet.BeginPoll(ctx, host, poll)
	if err != nil {
		return protocol.Orders{}, err
	}
	if place, ok := ctx.Value(parkingKey{}).(*parking); ok && open.Waits() {
		place.poll = open
		return protocol.Orders{}, nil
	}
	return open.Finish(ctx)
}

func parkPolls(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != protocol.PollPath {
			routes.ServeHTTP(w, r)
			return
		}
		place := &parking{ResponseWriter: w}
		if err := guard.Aside(func() error {
			routes.ServeHTTP(place, r.WithContext(context.WithValue(r.Context(), parkingKey{}, place)))
			return nil
		}); err != nil {
			panic(err) // as it would have here, for net/http to log
		}
		if place.poll != nil {
			answerPoll(w, r, place.poll)
		}
	})
}

func answerPoll(w http.ResponseWriter, r *http.Request, poll *fleet.OpenPoll) {
	orders, err := poll.Finish(r.Context())
	// The agent has gone if this fails.
	_ = guard.Aside(func() error {
		if err != nil {
			return writeProblem(w, problem(r.Context(), pollID, err))
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(orders)
	})
}
