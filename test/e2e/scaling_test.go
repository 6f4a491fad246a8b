package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

func TestScaleUpAndDownToZero(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	pool, gate := f.localPool(t, "max_hosts: 2", "idle_timeout: 1s", "min_idle: 500ms"), newGate(t)
	file := writeFile(t, "tasks.yaml", "tasks:\n"+strings.Repeat("  - command: \""+gate.script()+"\"\n", 10))

	waiting := f.start(t, "submit", "--pool", pool, "-f", file, "--wait")
	eventually(t, "both hosts are full", func() bool {
		return query[model.PoolStatus](t, f.shell, "pools", pool).Tasks[model.TaskRunning] == 8
	})
	f.ok(t, "trigger", "drawdown", "--pool", pool, "--cap", "0")
	assert.Len(t, query[[]model.Host](t, f.shell, "hosts", "--pool", pool, "--state", "running"), 2, "busy hosts stay")
	gate.open(t)
	waiting.requireExit(t, 0)

	for _, host := range f.awaitHosts(t, pool, 2, model.HostTerminated) {
		retired := query[[]model.Event](t, f.shell, "events", "--subject", host.ID, "--type", "host.decommissioned")
		require.Len(t, retired, 1)
		assert.Contains(t, retired[0].Reason, "idle")
		assert.Empty(t, processesUsing(t, host.ID))
	}
	assert.Len(t, query[[]model.Host](t, f.shell, "hosts", "--pool", pool), 2, "no more than max_hosts were launched")
}

func TestDryRunsChangeNothingAndTriggersReturnResults(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	pool := f.localPool(t, "idle_timeout: 1h", "min_idle: 1ms")
	f.ok(t, "submit", "--pool", pool, "--wait", "--", "true")
	host := f.awaitHosts(t, pool, 1, model.HostRunning)[0]

	assert.Contains(t, f.ok(t, "apply", "--dry-run", localPoolFile(t, pool, "max_hosts: 3")), "max_hosts: 10 -> 3")
	assert.Equal(t, 10, query[model.PoolStatus](t, f.shell, "pools", pool).Settings.MaxHosts)

	plan := query[model.Job](t, f.shell, "trigger", "drawdown", "--pool", pool, "--cap", "0", "--dry-run")
	require.Len(t, plan.Result.Decisions, 1)
	assert.Equal(t, host.ID, plan.Result.Decisions[0].Subject)
	assert.Equal(t, host.Revision, query[model.Host](t, f.shell, "hosts", host.ID).Revision)

	job := query[model.Job](t, f.shell, "trigger", "drawdown", "--pool", pool, "--cap", "0")
	assert.Equal(t, model.JobFinished, job.State)
	require.Len(t, job.Result.Decisions, 1)
	assert.Equal(t, plan.Result.Decisions[0].Action, job.Result.Decisions[0].Action)
	assert.Equal(t, job.Result, query[model.Job](t, f.shell, "jobs", job.ID).Result)
	assert.Contains(t, f.ok(t, "jobs", "--pool", pool, "--type", "drawdown"), job.Result.Summary)
	f.awaitHosts(t, pool, 1, model.HostTerminated)

	f.ok(t, "trigger", "prune")
	f.run(t, 5, "trigger", "allocate", "--pool", "nowhere")
}

func TestHostActionsAndPoolDeletion(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	pool, gate := f.localPool(t, "max_hosts: 1"), newGate(t)
	id := f.submit(t, pool, "echo started; "+gate.script())
	following := f.start(t, "logs", "-f", id)
	require.NoError(t, following.await("started"))
	first := f.awaitTask(t, id, model.TaskRunning).Host

	assert.Contains(t, f.ok(t, "hosts", "cordon", first), "cordoned")
	assert.NotContains(t, f.ok(t, "hosts", "uncordon", first), "cordoned")
	assert.Contains(t, f.ok(t, "hosts", "keep", first), "kept")
	assert.NotContains(t, f.ok(t, "hosts", "unkeep", first), "kept")
	f.run(t, 6, "hosts", "terminate", first)
	f.ok(t, "hosts", "terminate", "--force", first)

	require.NoError(t, following.await("started\nstarted\n"), "the task is requeued, and followed onto its next host")
	f.ok(t, "hosts", "drain", f.awaitTask(t, id, model.TaskRunning).Host)
	gate.open(t)
	following.requireExit(t, 0)
	assert.Len(t, f.awaitTask(t, id, model.TaskSucceeded).Attempts, 2)
	assert.Equal(t, "started", f.ok(t, "logs", "--attempt", "1", id))
	f.awaitHosts(t, pool, 2, model.HostTerminated)

	f.ok(t, "pools", "delete", pool)
	eventually(t, "the pool is gone", func() bool { return f.start(t, "pools", pool).wait() == 5 })
}
