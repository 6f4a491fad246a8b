package service

import (
	"net/http"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

func TestRequestsAreCountedByRouteAndNotByPath(t *testing.T) {
	s := newSite(t)
	s.admin("GET /api/v1/tasks/t-absent", "")
	s.admin("GET /absent", "")
	s.admin("GET /metrics", "")
	s.send(request("", "GET /metrics", ""))
	text := s.admin("GET /metrics", "").Body.String()
	for _, labels := range []string{`code="404",route="get-task"`, `code="200",route="metrics"`, `code="401",route="metrics"`} {
		assert.Contains(t, text, "muster_http_requests_total{"+labels+"} 1\n")
	}
	assert.NotContains(t, text, "absent")
}

func TestOnlyAKnownScraperIsToldThatTheDatabaseIsDown(t *testing.T) {
	clock := clockwork.NewFakeClockAt(time.Now())
	s := newSiteWithClock(t, clock)
	scrape := func(token string) answer { return s.send(request(token, "GET /metrics", "")) }
	revoked := decode[model.Token](s.admin("POST /api/v1/tokens", `{"user": "old", "role": "read-only"}`), http.StatusCreated)
	require.Equal(t, http.StatusOK, scrape(revoked.Secret).Code)
	decode[model.Token](s.admin("DELETE /api/v1/tokens/"+revoked.ID, ""), http.StatusOK)
	reader := s.tokens[model.RoleReadOnly]
	require.Contains(t, scrape(reader).Body.String(), "muster_database_up 1\n")
	require.Equal(t, http.StatusForbidden, scrape(s.tokens[model.RoleHost]).Code)

	require.NoError(t, s.fleet.DB.Close(t.Context()))
	clock.Advance(time.Hour) // an outage outlasts the caches of settings and tokens
	_, err := s.fleet.Tokens.Authenticate(t.Context(), reader)
	require.Error(t, err)

	text := scrape(reader).Body.String()
	assert.Contains(t, text, "muster_database_up 0\n")
	assert.Contains(t, text, "go_goroutines")
	assert.NotContains(t, text, "muster_tasks")
	for _, token := range []string{"", "mt_unknown", revoked.Secret, s.tokens[model.RoleHost]} {
		assert.NotEqual(t, http.StatusOK, scrape(token).Code)
	}
}
