package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	processes "github.com/shirou/gopsutil/v3/process"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

// lifecycleLoad is trivial tasks for simulated agents. A lifecycle is a submission, an assignment, a poll, a report of
// the start and a report of the end, all over HTTP.
type lifecycleLoad struct{ machines, slots, perSubmission, submitters int }

var lifecycleLoads = []lifecycleLoad{{50, 8, 100, 2}, {400, 1, 1, 64}}

func (l lifecycleLoad) String() string {
	return fmt.Sprintf("%d hosts of %d slots, %d tasks a request", l.machines, l.slots, l.perSubmission)
}

// run returns the lifecycles a second, with agents and submissions split between the servers. The first runs mongod.
func (l lifecycleLoad) run(b *testing.B, servers ...*fleet) float64 {
	submissions := max(scaled(10_000)/l.perSubmission, 1)
	tasks, token := submissions*l.perSubmission, servers[0].read(b, "admin-token")
	mongods := family(servers[0].server.cmd.Process.Pid)[1:]
	var members []*processes.Process
	var urls []string
	var apis []*client.Client
	for _, f := range servers {
		urls, apis = append(urls, f.url), append(apis, newClient(b, f.url, token))
		members = append(members, family(f.server.cmd.Process.Pid)[0])
	}
	pool := applyMany(b, apis[0], model.ProviderStatic, 1)
	agents := simulate(b, strings.Join(urls, ","), token, pool, l.machines, l.slots)

	serverBefore, mongodBefore, began := cpuSeconds(b, members...), cpuSeconds(b, mongods...), time.Now()
	var group errgroup.Group
	group.SetLimit(l.submitters)
	for i := range submissions {
		group.Go(func() error {
			_, err := apis[i%len(apis)].Submit(b.Context(), model.Submission{Pool: pool[0], Tasks: trivialTasks(l.perSubmission)})
			return err
		})
	}
	require.NoError(b, group.Wait())
	require.Eventually(b, func() bool { return agents.ended.Load() >= int64(tasks) }, loadPatience(), 5*time.Millisecond)
	rate := float64(tasks) / time.Since(began).Seconds()
	b.ReportMetric(1000*(cpuSeconds(b, members...)-serverBefore)/float64(tasks), "server-cpu-ms/task")
	b.ReportMetric(1000*(cpuSeconds(b, mongods...)-mongodBefore)/float64(tasks), "mongod-cpu-ms/task")
	requireAllSucceeded(b, apis[0], pool[0], tasks)
	return rate
}

// Lifecycles a second, against the bare transactions a second of the same mongod.
func BenchmarkLifecycles(b *testing.B) {
	for _, load := range lifecycleLoads {
		b.Run(load.String(), func(b *testing.B) {
			f, _ := benchFleet(b)
			floor := bareTransactions(b, f)
			rate := load.run(b, f)
			reportRatio(b, "a-second", rate, floor, rate/floor)
		})
	}
}

// Lifecycles a second through two servers on one database, against one server. Each has a new database.
func BenchmarkTwoServers(b *testing.B) {
	for _, load := range lifecycleLoads {
		var alone float64
		b.Run(load.String()+", one server", func(b *testing.B) {
			f, _ := benchFleet(b)
			alone = load.run(b, f)
			b.ReportMetric(alone, "muster-a-second")
			b.ReportMetric(0, "ns/op")
		})
		b.Run(load.String()+", two servers", func(b *testing.B) {
			require.Positive(b, alone, "the ratio needs the run with one server too")
			f, _ := benchFleet(b)
			rate := load.run(b, f, serverOn(b, f.read(b, "mongo/uri")))
			reportRatio(b, "a-second", rate, alone, rate/alone)
		})
	}
}
