package service

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

// explainUnrouted turns the mux's plain-text refusals into problem documents, like every other error.
func explainUnrouted(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			w = unrouted{ResponseWriter: w, request: r}
		}
		mux.ServeHTTP(w, r)
	})
}

// unrouted keeps the mux's status and headers, and replaces its body.
type unrouted struct {
	http.ResponseWriter
	request *http.Request
}

func (u unrouted) WriteHeader(status int) {
	detail := fmt.Sprintf("there is no route %q: /openapi.json lists them", u.request.URL.Path)
	if status == http.StatusMethodNotAllowed {
		detail = fmt.Sprintf("%q does not take %s: use %s", u.request.URL.Path, u.request.Method, u.Header().Get("Allow"))
	}
	_ = writeProblem(u.ResponseWriter, huma.NewError(status, detail))
}

func (unrouted) Write(text []byte) (int, error) { return len(text), nil }

func writeProblem(w http.ResponseWriter, document huma.StatusError) error {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(document.GetStatus())
	return json.NewEncoder(w).Encode(document)
}
