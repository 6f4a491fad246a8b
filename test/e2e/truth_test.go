package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

const truthPool = `pools:
  - {name: replay, provider: local, max_hosts: 40, policy: %s, idle_timeout: 8s, min_idle: 0s, local: {boot_time: 5s}}
`

// Replays two minutes of generated bursts on a real server, and reports by how much the simulation of the same trace
// and settings differs.
func BenchmarkSimulationAgainstARealFleet(b *testing.B) {
	for _, policy := range []model.Policy{model.PolicyReactive, model.PolicyForecast} {
		b.Run(string(policy), func(b *testing.B) {
			f, api := benchFleet(b)
			config, trace := filepath.Join(b.TempDir(), "pool.yaml"), filepath.Join(b.TempDir(), "trace.csv")
			require.NoError(b, os.WriteFile(config, fmt.Appendf(nil, truthPool, policy), 0o600))
			f.output(b, "apply", config)
			rows, billed, wait := replay(b, api)
			require.NoError(b, os.WriteFile(trace, []byte(rows), 0o600))

			var simulated struct {
				Billed float64 `json:"billed_seconds"`
				Wait   float64 `json:"mean_wait_seconds"`
			}
			require.NoError(b, json.Unmarshal(f.output(b, "simulate", trace, "--config", config, "--boot", "5s", "--json"), &simulated))
			b.ReportMetric(billed, "billed-s")
			b.ReportMetric(100*(simulated.Billed/billed-1), "billed-error-%")
			b.ReportMetric(wait, "wait-s")
			b.ReportMetric(100*(simulated.Wait/wait-1), "wait-error-%")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (s shell) output(b *testing.B, args ...string) []byte {
	p, err := s.spawn(args...)
	require.NoError(b, err)
	require.Zero(b, p.wait(), p.output())
	return []byte(p.stdout.String())
}

// replay returns the trace, the host time until the last task ended, and the mean wait.
func replay(b *testing.B, api *client.Client) (trace string, billed, wait float64) {
	random, began := rand.New(rand.NewPCG(1, 2)), time.Now()
	var rows strings.Builder
	var ids []string
	rows.WriteString("submitted,duration,name\n")
	for at := 0; at < 120; at += 2 + random.IntN(12) {
		burst := model.Submission{Pool: "replay"}
		for range 1 + random.IntN(6) {
			kind := random.IntN(3)
			seconds := 3 + 7*kind + random.IntN(3)
			burst.Tasks = append(burst.Tasks, model.TaskSpec{Name: fmt.Sprint("kind", kind), Command: model.Command{"sleep", strconv.Itoa(seconds)}})
			fmt.Fprintf(&rows, "%d,%d,kind%d\n", at, seconds, kind)
		}
		time.Sleep(time.Until(began.Add(time.Duration(at) * time.Second)))
		receipt, err := api.Submit(b.Context(), burst)
		require.NoError(b, err)
		ids = append(ids, receipt.Tasks...)
	}
	var end time.Time
	for _, id := range ids {
		task, err := api.WaitTask(b.Context(), id)
		require.NoError(b, err)
		require.Equal(b, model.TaskSucceeded, task.State, task.Reason)
		if wait += task.StartedAt.Sub(task.SubmittedAt).Seconds() / float64(len(ids)); task.FinishedAt.After(end) {
			end = task.FinishedAt
		}
	}
	for host, err := range api.Hosts(b.Context(), model.Filter{}) {
		require.NoError(b, err)
		if host.TerminatedAt.IsZero() || host.TerminatedAt.After(end) {
			host.TerminatedAt = end
		}
		billed += host.TerminatedAt.Sub(host.CreatedAt).Seconds()
	}
	return rows.String(), billed, wait
}
