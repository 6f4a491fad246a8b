package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/sim/trace"
	"github.com/musterfleet/muster/model"
)

func TestExportWritesWhenTasksFirstBecameReady(t *testing.T) {
	base := time.Now().UTC().Truncate(time.Second).Add(-time.Hour)
	at := func(minute int) time.Time { return base.Add(time.Duration(minute) * time.Minute) }
	ran := func(from, to int) model.Attempt {
		return model.Attempt{AssignedAt: at(from), StartedAt: at(from), EndedAt: at(to)}
	}
	twice := []model.Attempt{ran(10, 11), ran(20, 23)}
	useServer(t, reply(model.Page[model.Task]{Items: []model.Task{
		{Name: "child", SubmittedAt: base, ReadyAt: at(40), DependsOn: []string{"t1"}, Attempts: []model.Attempt{ran(41, 42)}},
		{ID: "t1", Name: "=1+1", SubmittedAt: base, ReadyAt: base, FinishedAt: at(5), Attempts: []model.Attempt{ran(1, 5)}},
		{Name: "requeued", SubmittedAt: at(2), ReadyAt: at(11), Attempts: twice},
		{Name: "requeued child", SubmittedAt: base, ReadyAt: at(11), DependsOn: []string{"t1"}, Attempts: twice},
		{Name: "orphan", SubmittedAt: base, ReadyAt: at(11), DependsOn: []string{"pruned"}, Attempts: twice},
		{Name: "idle", Idle: true, SubmittedAt: base, Attempts: twice},
		{Name: "never started", SubmittedAt: base, Attempts: []model.Attempt{{AssignedAt: base, EndedAt: at(1)}}},
	}}))
	want := []trace.Task{
		{Submitted: base, Duration: 4 * time.Minute, Name: "=1+1"},
		{Submitted: at(2), Duration: 3 * time.Minute, Name: "requeued"},
		{Submitted: at(5), Duration: 3 * time.Minute, Name: "requeued child"},
		{Submitted: at(10), Duration: 3 * time.Minute, Name: "orphan"},
		{Submitted: at(40), Duration: time.Minute, Name: "child"},
	}
	all := runMuster(t, "", "export", "--pool", "p").stdout
	assert.Contains(t, all, ",'=1+1,")
	got, err := trace.Read("export", strings.NewReader(all))
	require.NoError(t, err)
	assert.Equal(t, want, got.Tasks)

	file := filepath.Join(t.TempDir(), "recent.csv")
	assert.Equal(t, outcome{}, runMuster(t, "", "export", "--pool", "p", "--since", "30m", "-o", file))
	recent, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, "submitted,duration,name,user\n"+at(40).Format(time.RFC3339)+",60,child,\n", string(recent))
}

func TestExportOfAnUnknownPoolWritesNothing(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/tasks") {
			reply(model.Page[model.Task]{})(w, r)
			return
		}
		w.WriteHeader(http.StatusNotFound)
	})
	file := filepath.Join(t.TempDir(), "trace.csv")
	assert.Equal(t, exitNotFound, runMuster(t, "", "export", "--pool", "linxu", "-o", file).status)
	assert.NoFileExists(t, file)
}
