package github

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/record"
)

func FuzzReadEvent(f *testing.F) {
	event := func(action, job string) string {
		return `{"action": "` + action + `", "repository": {"full_name": "acme/app"}, "workflow_job": {` + job + `}}`
	}
	f.Add(event("queued", `"id": 7, "run_id": 3, "name": "test (1)", "status": "waiting", "labels": ["linux"], "html_url": "https://example.com/7"`))
	f.Add(event("completed", `"id": 7, "name": "\u0000\n", "runner_name": "r", "html_url": "javascript:alert(1)", "started_at": "2026-01-02T03:04:05Z"`))
	f.Add(event("queued", `"id": `+strings.Repeat("9", 2000)))
	f.Add(event("queued", `"id": 7, "started_at": "`+strings.Repeat("x", 2000)+`"`))
	f.Add("payload=%7B%zz")
	f.Fuzz(func(t *testing.T, body string) {
		s, err := ReadEvent([]byte(body))
		if !strings.HasPrefix(body, "payload=") {
			fromForm, formErr := ReadEvent([]byte("payload=" + url.QueryEscape(body)))
			require.Equal(t, s, fromForm)
			require.Equal(t, err == nil, formErr == nil)
		}
		if err != nil {
			require.Regexp(t, "^the (event|form) ", err.Error())
			require.Less(t, len(err.Error()), 1000)
			return
		}
		require.Positive(t, s.ID)
		require.True(t, record.CIWaiting <= s.Status && s.Status <= record.CICompleted)
		require.Regexp(t, "^(https?:|$)", s.URL)
		require.True(t, utf8.ValidString(s.Name))
		require.NotRegexp(t, `\p{Cc}`, s.Name)

		stored, err := bson.Marshal(s.CIFacts)
		require.NoError(t, err)
		var loaded record.CIFacts
		require.NoError(t, bson.Unmarshal(stored, &loaded))
		require.Equal(t, s.CIFacts, loaded)
	})
}
