package e2e

import (
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

const printTime = "date +%s%N"

// From the last command of a pre-empted idle task to the first of the user's task, by the times that they print.
func BenchmarkPreemptedExitToStart(b *testing.B) {
	f, api := benchFleet(b)
	pool := model.NewPool("lab", model.ProviderStatic)
	pool.IdleTasks = []model.IdleTemplate{{Name: "soak", Command: script("trap '" + printTime + "; exit 1' TERM; sleep 300 & echo ready; wait")}}
	applyPools(b, api, pool)
	agent, err := f.spawn("agent", "--url", f.url, "--token-file", filepath.Join(f.dir, "admin-token"),
		"--pool", pool.Name, "--name", "rack", "--cpus", "1", "--data-dir", agentDir(b))
	require.NoError(b, err)
	b.Cleanup(func() { agent.stop(syscall.SIGTERM) })

	var samples []time.Duration
	for range 50 {
		var idle string
		require.Eventually(b, func() bool {
			idle = readyIdleTask(b, api)
			return idle != ""
		}, patience, 20*time.Millisecond)
		receipt, err := api.Submit(b.Context(), model.Submission{Pool: pool.Name, Tasks: []model.TaskSpec{{Command: script(printTime)}}})
		require.NoError(b, err)
		gap := printedTime(b, api, receipt.Tasks[0]).Sub(printedTime(b, api, idle))
		require.Positive(b, gap, "the task started while the idle work still held its room")
		samples = append(samples, gap)
	}
	reportSpread(b, samples)
}

func script(text string) model.Command { return model.Command{"/bin/sh", "-c", text} }

// readyIdleTask returns the id of the machine's idle task once that has set its trap.
func readyIdleTask(b *testing.B, api *client.Client) string {
	host, err := api.Host(b.Context(), "rack")
	if err != nil || len(host.Work) == 0 {
		return ""
	}
	if output, err := api.Output(b.Context(), host.Work[0].Task, 0, 0); err != nil || len(output.Data) == 0 {
		return ""
	}
	return host.Work[0].Task
}

// printedTime waits for a task to end, and reads the time on its last line.
func printedTime(b *testing.B, api *client.Client, id string) time.Time {
	_, err := api.WaitTask(b.Context(), id)
	require.NoError(b, err)
	output, err := api.Output(b.Context(), id, 0, 0)
	require.NoError(b, err)
	nanoseconds, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(string(output.Data), "ready")), 10, 64)
	require.NoError(b, err)
	return time.Unix(0, nanoseconds)
}
