package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/ci/github/githubtest"
	"github.com/musterfleet/muster/model"
)

var faultSeed = flag.Uint64("github-seed", 1, "seed of the workload and the faults of the stand-in for GitHub")

func TestGitHubThousandJobsWithEveryFault(t *testing.T) {
	t.Parallel()
	const mustRun = 1000
	repositories := []string{"app", "api", "docs"}
	f := newGitHubFleet(t, githubSetup{
		Options: githubtest.Options{Seed: *faultSeed, Repositories: repositories, PageCap: 10}, app: true,
		pool: "provider: local, policy: reactive, max_hosts: 4, idle_timeout: 1s, min_idle: 0s, sizes: [{name: big, cpus: 16, memory: 64GiB}]",
	})
	faults := githubtest.Faults{
		githubtest.Duplicated: 0.1, githubtest.Reordered: 0.1, githubtest.Late: 0.05, githubtest.Dropped: 0.05, githubtest.Silent: 0.02,
		githubtest.ServerError: 0.02, githubtest.LostReply: 0.02, githubtest.Down: 0.005, githubtest.TokenExpired: 0.005,
		githubtest.PrimaryLimit: 0.0003, githubtest.SecondaryLimit: 0.0003,
	}
	f.gh.SetFaults(faults)

	// Runs arrive as the backlog shrinks. A few jobs beyond the thousand are cancelled, at whatever stage they are in.
	random := rand.New(rand.NewPCG(*faultSeed, 1))
	var kept, doomed []int64
	for forced := false; len(kept) < mustRun; {
		eventually(t, "the backlog has shrunk", func() bool { return f.gh.Books().Unfinished < 200 })
		if !forced && len(kept) > mustRun/2 {
			forced = true
			f.gh.Force(githubtest.PrimaryLimit, githubtest.SecondaryLimit, githubtest.TokenExpired, githubtest.Down)
		}
		specs := randomRun(random, min(1+random.IntN(15), mustRun-len(kept))+1)
		ids := f.gh.StartRun(repositories[random.IntN(len(repositories))], specs...)
		kept, doomed = append(kept, ids[1:]...), append(doomed, ids[0])
		later := func(act func(int64), id int64) {
			time.AfterFunc(time.Duration(random.IntN(4000))*time.Millisecond, func() { act(id) })
		}
		later(f.gh.Cancel, ids[0])
		for i, id := range ids {
			if specs[i].NeedsApproval {
				later(f.gh.Approve, id)
			}
		}
	}
	f.awaitCleanEnd(t)
	eventually(t, "no host is left", func() bool {
		return !slices.ContainsFunc(query[[]model.Host](t, f.shell, "hosts"), func(h model.Host) bool { return h.State != model.HostTerminated })
	})

	for _, id := range kept {
		job := f.gh.Job(id)
		require.Equal(t, "success", job.Conclusion, "job %d", id)
		require.NoFileExists(t, job.File)
	}
	books, tasks := f.gh.Books(), f.tasks(t)
	for fault := range faults {
		assert.Positive(t, books.Suffered[fault], fault)
	}
	assert.Empty(t, books.Registered)
	assert.Empty(t, books.Offences)
	assert.False(t, slices.ContainsFunc(tasks, func(task runnerTask) bool { return !task.State.Final() }))
	assert.Empty(t, processesUsing(t, filepath.Join(f.dir, "hosts")))
	t.Logf("%d jobs and %d to cancel took %d tasks, %d configurations and %d requests; faults: %v",
		len(kept), len(doomed), len(tasks), len(books.Configs), books.Requests, books.Suffered)
}

func randomRun(random *rand.Rand, jobs int) (specs []githubtest.JobSpec) {
	labels := [][]string{linux, linux, {"Linux"}, {"LINUX", "Self-Hosted"}, large}
	for i := range jobs {
		specs = append(specs, githubtest.JobSpec{
			Name: fmt.Sprint("shard ", i), Labels: labels[random.IntN(len(labels))],
			Takes: time.Duration(random.IntN(100)) * time.Millisecond, NeedsApproval: random.IntN(25) == 0,
		})
	}
	return specs
}

// From just before a request until its reply is read. Each connection is new, and sends its share of 1,000 queued
// jobs one after another, so with 1,000 connections all are sent at once.
func BenchmarkWebhookBurst(b *testing.B) {
	for _, connections := range []int{100, 1000} {
		b.Run(fmt.Sprint("connections=", connections), func(b *testing.B) {
			gh, f := githubtest.New(b, githubtest.Options{}), fleetIn(filepath.Join(b.TempDir(), "data"))
			b.Cleanup(func() { require.NoError(b, f.close()) })
			require.NoError(b, f.serve("--config", githubSetup{syncEvery: "1h"}.config(b, gh)))
			gh.SetFaults(githubtest.Faults{githubtest.Down: 1})
			var hooks []githubtest.Webhook
			for i := range 1000 {
				hooks = append(hooks, gh.Webhook(gh.StartRun("app", githubtest.JobSpec{Name: fmt.Sprint("shard ", i), Labels: linux})[0]))
			}
			samples, start := make([]time.Duration, len(hooks)), make(chan struct{})
			var senders sync.WaitGroup
			for first := range connections {
				senders.Go(func() {
					client := &http.Client{Transport: &http.Transport{}}
					defer client.CloseIdleConnections()
					<-start
					for i := first; i < len(hooks); i += connections {
						began := time.Now()
						status, err := hooks[i].Post(b.Context(), client, f.url+"/hooks/github")
						samples[i] = time.Since(began)
						assert.NoError(b, err)
						assert.Equal(b, 2, status/100)
					}
				})
			}
			close(start)
			senders.Wait()
			slices.Sort(samples)
			b.ReportMetric(samples[len(samples)/2-1].Seconds()*1000, "p50-ms")
			b.ReportMetric(samples[len(samples)*99/100-1].Seconds()*1000, "p99-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}
