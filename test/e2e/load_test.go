package e2e

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/internal/store/mongod"
	"github.com/musterfleet/muster/model"
)

var scale = flag.Float64("scale", 1, "multiplies the number of tasks in the loads of BenchmarkBystander, BenchmarkLifecycles and BenchmarkTwoServers")

// largestSubmission is the most tasks that one submission may have.
const largestSubmission = 10_000

func scaled(n int) int { return max(int(float64(n)**scale), 1) }

// loadPatience bounds the wait for a benchmark's load to end.
func loadPatience() time.Duration { return time.Duration(max(*scale, 1) * float64(5*time.Minute)) }

func newClient(t testing.TB, urls, token string, options ...client.Option) *client.Client {
	api, err := client.New(urls, token, options...)
	require.NoError(t, err)
	return api
}

// startMongoDB returns the URI of a mongod that belongs to no server, and so outlives any.
func startMongoDB(t testing.TB) string {
	database, err := mongod.Start(t.Context(), mongod.Options{Dir: t.TempDir(), Binary: suite.mongod})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, database.Stop(context.Background())) })
	return database.URI()
}

// serverOn starts a server on a database that is already running.
func serverOn(t testing.TB, uri string) *fleet {
	f := fleetIn(filepath.Join(t.TempDir(), "data"))
	f.shell = f.with("MUSTER_MONGO_URI=" + uri)
	t.Cleanup(func() { _ = f.close() }) // the test may have killed it
	require.NoError(t, f.serve())
	return f
}

// addMachine creates a static pool, and starts a real agent for it that knows the servers. Only its CPUs limit it.
func addMachine(t testing.TB, api *client.Client, pool string, cpus int, urls ...string) {
	applyPools(t, api, model.NewPool(pool, model.ProviderStatic))
	token, err := api.CreateToken(t.Context(), model.TokenSpec{User: "rack", Role: model.RoleEnrol, Pools: []string{pool}})
	require.NoError(t, err)
	agent := newShell().with("MUSTER_URL="+strings.Join(urls, ","), "MUSTER_TOKEN="+token.Secret).start(t, "agent",
		"--name", pool, "--pool", pool, "--data-dir", agentDir(t), "--cpus", strconv.Itoa(cpus), "--memory", "4TiB")
	require.NoError(t, agent.await("running as host"))
}

// submitAll submits the tasks in as few submissions as will hold them, and returns their ids.
func submitAll(t testing.TB, api *client.Client, pool string, tasks ...model.TaskSpec) (ids []string) {
	for part := range slices.Chunk(tasks, largestSubmission) {
		receipt, err := api.Submit(t.Context(), model.Submission{Pool: pool, Tasks: part})
		require.NoError(t, err)
		ids = append(ids, receipt.Tasks...)
	}
	return ids
}

// submitChain submits n tasks, of which the first depends on the root and each other on the one before it.
func submitChain(t testing.TB, api *client.Client, pool, root string, n int) (ids []string) {
	for previous := root; len(ids) < n; previous = ids[len(ids)-1] {
		tasks := trivialTasks(min(n-len(ids), largestSubmission))
		for i := range tasks {
			tasks[i].Name, tasks[i].DependsOn = fmt.Sprint("link", i), []string{previous}
			previous = tasks[i].Name
		}
		ids = append(ids, submitAll(t, api, pool, tasks...)...)
	}
	return ids
}

// awaitEnd waits for each task to end, and returns them.
func awaitEnd(t testing.TB, api *client.Client, state model.TaskState, ids ...string) (tasks []model.Task) {
	ctx, cancel := context.WithTimeout(t.Context(), loadPatience())
	defer cancel()
	for _, id := range ids {
		// Not WaitTask, whose pauses grow to a second and would be counted as the load's time.
		for ; ; time.Sleep(20 * time.Millisecond) {
			task, err := api.Task(ctx, id)
			require.NoError(t, ctx.Err(), "task %s has not ended: %v", id, err)
			if task.State.Final() {
				require.Equal(t, state, task.State, "task %s: %s", id, task.Reason)
				tasks = append(tasks, task)
				break
			}
		}
	}
	return tasks
}

// requireSkipped requires that exactly n of the pool's tasks are skipped, and that none of those was ever on a host.
func requireSkipped(t testing.TB, api *client.Client, pool string, n int) {
	found := 0
	for task, err := range api.Tasks(t.Context(), model.Filter{Pool: pool, State: string(model.TaskSkipped), Limit: 1000}) {
		require.NoError(t, err)
		require.Empty(t, task.Attempts, task.ID)
		found++
	}
	require.Equal(t, n, found, "skipped tasks")
}
