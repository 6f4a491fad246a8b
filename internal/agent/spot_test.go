package agent_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/agent/agenttest"
	"github.com/musterfleet/muster/model"
)

// metadataService gives notice once due is set. Its first token has expired by the time that it is used.
func metadataService(t *testing.T, due *atomic.Pointer[time.Time]) string {
	var tokens atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		const lifetime = "X-aws-ec2-metadata-token-ttl-seconds"
		assert.NotEmpty(t, r.Header.Get(lifetime))
		w.Header().Set(lifetime, r.Header.Get(lifetime))
		_, _ = fmt.Fprint(w, tokens.Add(1))
	})
	mux.HandleFunc("GET /latest/meta-data/spot/instance-action", func(w http.ResponseWriter, r *http.Request) {
		switch at := due.Load(); {
		case r.Header.Get("X-aws-ec2-metadata-token") != "2":
			w.WriteHeader(http.StatusUnauthorized)
		case at == nil:
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = fmt.Fprintf(w, `{"action": "terminate", "time": %q}`, at.UTC().Format(time.RFC3339))
		}
	})
	server := httptest.NewServer(http.StripPrefix("/base", mux))
	t.Cleanup(server.Close)
	return server.URL + "/base/"
}

func TestSpotNoticeIsToldAtOnceAndStopsTasksByTheirGrace(t *testing.T) {
	t.Parallel()
	var due atomic.Pointer[time.Time]
	h := newHost(t)
	h.options.Launched, h.options.SpotNoticeURL = true, metadataService(t, &due)
	h.startAgent()
	quick := h.Submit(agenttest.Script("echo started; " + h.gate("go")))
	h.FirstLine(quick)
	due.Store(new(time.Now().Add(10 * time.Minute)))
	// This server would hold the open poll for ever.
	h.Await("the notice", func(s *agenttest.State) bool { return s.LastPoll.Reclaimed != "" })

	slowToStop := agenttest.Script(h.gate("never"))
	slowToStop.KillGrace = model.Duration(10*time.Minute - 15*time.Second)
	stopped := h.Ended(h.Submit(slowToStop)).Result
	assert.Equal(t, model.OutcomeStopped, stopped.Outcome)
	assert.Contains(t, stopped.Reason, "spot notice to terminate")

	h.open("go")
	requireEnd(t, h.Ended(quick), model.OutcomeExited, 0)
	assert.Contains(t, h.Await("the state", func(*agenttest.State) bool { return true }).Reclaimed, "spot notice")
}

func TestAServiceThatGivesNoTokenIsNotTakenForOneWithoutANotice(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodPut, r.Method, "nothing is asked without a token")
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	h := newHost(t)
	h.options.Launched, h.options.SpotNoticeURL = true, server.URL
	running := h.startAgent()
	agenttest.Eventually(t, "a warning", func() bool { return strings.Contains(running.log(), "spot notices cannot be read") })
}

func TestWrongSpotNoticeURLs(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]string{"127.0.0.1": "is not a URL", "http://127.0.0.1:1": "give --bootstrap"} {
		h := newHost(t)
		h.options.SpotNoticeURL = address
		refused := h.startAgent()
		assert.Equal(t, 1, refused.wait())
		assert.Contains(t, refused.log(), want)
	}
}
