package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

// From the kill -9 of one of two servers until a task that is submitted just afterwards has started in every pool.
// Either server may be the one that dispatches a pool, so each is killed in a run of its own.
func BenchmarkDispatchFailover(b *testing.B) {
	for victim, name := range []string{"first server killed", "second server killed"} {
		b.Run(name, func(b *testing.B) {
			uri := startMongoDB(b)
			servers := []*fleet{serverOn(b, uri), serverOn(b, uri)}
			token := servers[0].read(b, "admin-token")
			apis := []*client.Client{newClient(b, servers[0].url, token), newClient(b, servers[1].url, token)}
			pools := make([]string, 4)
			for i := range pools {
				pools[i] = fmt.Sprint("pool", i)
				addMachine(b, apis[i%2], pools[i], 1, servers[i%2].url, servers[1-i%2].url)
				runOne(b, apis[i/2], pools[i])
			}

			killedAt, survivor := time.Now(), apis[1-victim]
			servers[victim].server.stop(syscall.SIGKILL)
			tasks := trivialTasks(len(pools))
			for i := range tasks {
				tasks[i].Pool = pools[i]
			}
			var worst time.Duration
			for _, task := range awaitEnd(b, survivor, model.TaskSucceeded, submitAll(b, survivor, "", tasks...)...) {
				require.Len(b, task.Attempts, 1)
				worst = max(worst, task.StartedAt.Sub(killedAt))
			}
			b.ReportMetric(worst.Seconds(), "worst-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}
