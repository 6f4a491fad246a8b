package e2e

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

func TestTokensAndRoles(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	pool := f.staticPool(t)
	token := query[model.Token](t, f.shell, "token", "create", "--user", "ada", "--role", "submitter")
	ada := f.as(token.Secret)
	bob := f.as(f.ok(t, "token", "create", "--user", "bob", "--role", "submitter"))
	reader := f.as(f.ok(t, "token", "create", "--user", "eve", "--role", "read-only"))

	id := ada.submit(t, pool, "true")
	assert.Equal(t, "ada", query[model.Task](t, reader, "tasks", id).User)
	reader.run(t, 4, "submit", "--pool", pool, "--", "true")
	bob.run(t, 4, "submit", "--pool", pool, "--user", "ada", "--", "true")
	bob.run(t, 4, "cancel", id)
	ada.run(t, 4, "trigger", "allocate", "--pool", pool)
	ada.run(t, 4, "token", "list")
	ada.ok(t, "cancel", id)
	f.as("wrong").run(t, 4, "status")

	assert.NotContains(t, f.ok(t, "token", "list", "--json"), token.Secret)
	f.ok(t, "token", "revoke", token.ID)
	ada.run(t, 4, "tasks")

	assert.Contains(t, f.as(f.ok(t, "token", "recover")).ok(t, "token", "list"), token.ID)
}

func TestPhysicalAgentEnrolsAndIsRestartedMidTask(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	pool, machine := f.staticPool(t), f.name("machine")
	agentArgs := []string{"agent", "--pool", pool, "--name", machine, "--data-dir", filepath.Join(t.TempDir(), "agent")}
	gate := newGate(t)

	id := f.submit(t, pool, "echo before; "+gate.script()+"; echo after", "--retries", "0")
	eventually(t, "the task says why it waits", func() bool { return query[model.Task](t, f.shell, "tasks", id).Reason != "" })

	enrolment := query[model.Token](t, f.shell, "token", "create", "--user", "rack", "--role", "enrol", "--pool", pool)
	agent := f.as(enrolment.Secret).start(t, agentArgs...)
	following := f.start(t, "logs", "-f", id)
	require.NoError(t, following.await("before"), agent.output())
	f.ok(t, "token", "revoke", enrolment.ID)

	assert.Equal(t, 0, agent.stop(syscall.SIGTERM), agent.output())
	f.as("").start(t, agentArgs...)
	gate.open(t)
	following.requireExit(t, 0)
	assert.Equal(t, "before\nafter\n", following.stdout.String())
	assert.Len(t, f.awaitTask(t, id, model.TaskSucceeded).Attempts, 1)
	assert.Len(t, query[[]model.Host](t, f.shell, "hosts", "--pool", pool), 1)

	picky := f.submit(t, pool, "true", "--selector", "disk=ssd")
	f.ok(t, "hosts", "update", machine, "--label", "disk=ssd")
	f.awaitTask(t, picky, model.TaskSucceeded)
	assert.Empty(t, query[model.Host](t, f.shell, "hosts", "update", machine, "--label", "").Labels)
}
