package cli

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/sim/trace"
	"github.com/musterfleet/muster/model"
)

func TestLogsAsJSONKeepEveryByte(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/api/v1/tasks/t1", reply(model.Task{ID: "t1", Attempts: make([]model.Attempt, 1)}))
	mux.HandleFunc("/api/v1/tasks/t1/output", func(w http.ResponseWriter, r *http.Request) {
		piece := model.Output{Attempt: 1, Next: 2, Ended: true}
		if r.FormValue("offset") != "2" {
			piece.Data, piece.Ended = []byte{0xff, '\n'}, false
		}
		reply(piece)(w, r)
	})
	useServer(t, mux.ServeHTTP)
	assert.Equal(t, outcome{stdout: `{"attempt":1,"data":"/wo=","next":2,"ended":false}
{"attempt":1,"next":2,"ended":true}
`}, runMuster(t, "", "logs", "--json", "t1"))
}

func TestJSONExportHasTheColumnsOfTheCSV(t *testing.T) {
	tasks := []trace.Task{{
		Submitted: time.Date(2025, 3, 3, 9, 0, 0, 0, time.UTC), Duration: 1500 * time.Millisecond, Name: `a "b"`, User: "ann",
		Resources: model.Resources{CPUs: model.Core / 2, Memory: 256 * model.MiB},
	}}
	var written bytes.Buffer
	require.NoError(t, writeJSONTrace(&written, tasks))
	assert.JSONEq(t, `[{"submitted": "2025-03-03T09:00:00Z", "duration": 1.5, "name": "a \"b\"", "user": "ann", "cpus": 0.5, "memory": "256MiB"}]`, written.String())
}
