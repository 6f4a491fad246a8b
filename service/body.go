package service

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/pkg/errors"
)

// A body's length says little of what it costs: each "0," in a list of tasks becomes a whole task, and an error.
const (
	maxBodyDepth  = 64
	maxListLength = 50_000
	maxBodyValues = 1_000_000
)

// boundedJSON is JSON whose shape is checked before anything is built from it.
func boundedJSON() huma.Format {
	return huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: func(data []byte, into any) error {
		if err := checkShape(data); err != nil {
			return err
		}
		return errors.WithStack(json.Unmarshal(data, into))
	}}
}

// checkShape leaves syntax to the decoder.
func checkShape(data []byte) error {
	var lengths [maxBodyDepth + 1]int
	depth, values, quoted := 0, 0, false
	for at := 0; at < len(data); at++ {
		switch b := data[at]; {
		case b == '"':
			quoted = !quoted
		case quoted:
			if b == '\\' {
				at++
			}
		case b == '[' || b == '{':
			if depth++; depth > maxBodyDepth {
				return errors.Errorf("at byte %d it is nested more than %d deep", at, maxBodyDepth)
			}
			lengths[depth] = 1
			values++
		case b == ']' || b == '}':
			depth = max(depth-1, 0)
		case b == ',':
			if lengths[depth]++; lengths[depth] > maxListLength {
				return errors.Errorf("at byte %d a list or object has more than %d entries: send less at a time", at, maxListLength)
			}
			values++
		}
		if values > maxBodyValues {
			return errors.Errorf("at byte %d it has more than %d values: send less at a time", at, maxBodyValues)
		}
	}
	return nil
}

// awaitBody is for callers with no token. Huma would wait with a buffer from its pool, which may be far larger than
// what the caller has sent and the lobby has counted.
func (s *service) awaitBody(request huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(request)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, request.Operation().MaxBodyBytes))
	status := http.StatusBadRequest
	switch {
	case err == nil:
		r.Body = io.NopCloser(bytes.NewReader(body))
		next(request)
		return
	case errors.As(err, new(*http.MaxBytesError)):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		status = http.StatusRequestTimeout
	}
	_ = huma.WriteErr(s.api, request, status, "the request's body did not arrive whole")
}

// turns lets each caller have one large body in memory for each route. A slow caller then holds up only itself.
type turns struct {
	mu    sync.Mutex
	taken map[turn]chan struct{} // closed when the turn ends
}

type turn struct{ operation, user string }

func (t *turns) take(ctx context.Context, key turn) (end func(), ok bool) {
	for {
		t.mu.Lock()
		ended, busy := t.taken[key]
		if !busy {
			ended = make(chan struct{})
			t.taken[key] = ended
		}
		t.mu.Unlock()
		if !busy {
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.taken, key)
				close(ended)
			}, true
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, false
		}
	}
}

// largeBodiesInTurn comes after authorisation. Bodies from callers with no token are the lobby's concern.
func (s *service) largeBodiesInTurn() func(huma.Context, func(huma.Context)) {
	large := &turns{taken: map[turn]chan struct{}{}}
	return func(request huma.Context, next func(huma.Context)) {
		r, _ := humago.Unwrap(request)
		operation, caller := request.Operation(), callerOf(request.Context())
		if caller.Role == "" || operation.MaxBodyBytes <= smallBody || 0 <= r.ContentLength && r.ContentLength <= smallBody {
			next(request)
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), bodyTimeout)
		defer cancel()
		end, ok := large.take(ctx, turn{operation.OperationID, caller.User})
		if !ok {
			_ = huma.WriteErr(s.api, request, http.StatusServiceUnavailable, "your earlier large requests are still being read or stored: try again")
			return
		}
		defer end()
		next(request)
	}
}
