package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

func TestAFrozenDatabaseShowsEverywhere(t *testing.T) {
	t.Parallel()
	const slow = "the server has not answered in 2s"
	f := newFleet(t)
	require.NoError(t, f.serve())
	pool, token := f.staticPool(t), f.read(t, "admin-token")
	f.submit(t, pool, "true")
	assert.Empty(t, query[model.Status](t, f.shell, "status").Problem)

	database := family(f.server.cmd.Process.Pid)[1:]
	signal := func(signal syscall.Signal) {
		for _, p := range database {
			assert.NoError(t, p.SendSignal(signal))
		}
	}
	signal(syscall.SIGSTOP)
	t.Cleanup(func() { signal(syscall.SIGCONT) })
	submitting := f.start(t, "submit", "--pool", pool, "--", "true")
	require.NoError(t, submitting.await(slow))
	eventually(t, "/readyz blames the writes", func() bool {
		return strings.Contains(fetch(t, f.url+"/readyz", "", http.StatusServiceUnavailable), "writes are stuck")
	})

	asText, asJSON := f.start(t, "status"), f.start(t, "status", "--json")
	metrics := scrape(t, f.url, token)
	assert.Regexp(t, `\nmuster_writes_waiting [1-9]`, metrics)
	assert.Regexp(t, `\nmuster_oldest_write_age_seconds \d\d`, metrics)
	asText.requireExit(t, 3)
	assert.Regexp(t, `(?s)not ready.*the database does not answer.*\d+ waiting, the oldest for \d\d`, asText.stdout.String())
	asJSON.requireExit(t, 3)
	var status model.Status
	require.NoError(t, json.Unmarshal([]byte(asJSON.stdout.String()), &status))
	assert.True(t, status.DatabaseDown)
	assert.GreaterOrEqual(t, time.Duration(status.Writes.OldestWait), 10*time.Second)

	signal(syscall.SIGCONT)
	submitting.wait() // it fails if the freeze outlasted its transaction
	assert.Equal(t, 1, strings.Count(submitting.stderr.String(), slow))
	assert.NotContains(t, submitting.stdout.String(), slow)
	eventually(t, "a write is stored again", func() bool { return f.start(t, "submit", "--pool", pool, "--", "true").wait() == 0 })
	eventually(t, "the server is ready", func() bool { return query[model.Status](t, f.shell, "status").Problem == "" })
	fetch(t, f.url+"/readyz", "", http.StatusOK)
}
