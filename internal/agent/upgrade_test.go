package agent_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/agent/agenttest"
	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// The test's own process plays that release's supervisor.
func TestRunFoldersOfThePreviousReleaseAreTakenOver(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	self, err := proc.Identify(os.Getpid())
	require.NoError(t, err)
	write := func(name, content string) {
		path := h.path("data/state/" + name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	write("boot.json", fmt.Sprintf(`{"machine":%q,"id":"kept"}`, proc.Boot()))
	store := func(claimed bool) protocol.Ref {
		order := struct {
			protocol.Start
			Dir string `json:"dir"`
		}{Start: agenttest.Script("echo $MUSTER_TASK_ID | tee -a " + h.path("ran"))}
		order.Ref = h.Submit(order.Start)
		order.Dir = h.path("data/work/" + order.Task + ".1")
		run := "runs/" + order.Task + ".1/"
		write(run+"attempt.json", "")
		require.NoError(t, disk.Write(h.path("data/state/"+run+"attempt.json"), order))
		if claimed {
			require.NoError(t, os.Symlink(self.String(), h.path("data/state/"+run+"owner")))
			write(run+"progress.json", `{"started_at":"2026-01-02T03:04:05Z","process_group":0}`)
			write(run+"output", "before\n")
		}
		return order.Ref
	}
	waiting, finished, running := store(false), store(true), store(true)
	write("runs/t-2.1/result.json", `{"outcome":"exited","exit_code":4,"ended_at":"2026-01-02T03:04:06Z"}`)

	h.startAgent()
	assert.Equal(t, "t-1\n", h.Ended(waiting).Output)
	requireEnd(t, h.Ended(finished), model.OutcomeExited, 4)
	assert.Equal(t, "before\n", h.Ended(finished).Output)
	assert.Equal(t, "before", h.FirstLine(running))
	h.Cancel(running)
	h.awaitFile("data/state/runs/t-3.1/stop.json", `"cancelled"`)
	write("runs/t-3.1/result.json", `{"outcome":"stopped","exit_code":143,"ended_at":"2026-01-02T03:04:07Z"}`)
	requireEnd(t, h.Ended(running), model.OutcomeStopped, 143)

	assert.Equal(t, "t-1\n", h.read("ran"))
	assert.Equal(t, "kept", h.Await("a poll", func(*agenttest.State) bool { return true }).LastPoll.BootID)
	assert.NotContains(t, h.read("data/state/boot.json"), "machine", "that release's agent would take this boot for its own")
	h.awaitClean()
}
