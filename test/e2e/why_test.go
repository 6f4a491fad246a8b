package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/model"
)

func TestWhyFollowsATaskFromBlockedToEnded(t *testing.T) {
	t.Parallel()
	f, gate := sharedFleet(t), newGate(t)
	pool := f.localPool(t, "max_hosts: 1", "idle_timeout: 1h")
	first := f.submit(t, pool, gate.script(), "--cpus", "4", "--name", "build")
	host := f.awaitTask(t, first, model.TaskRunning).Host
	second := f.submit(t, pool, "true", "--name", "lint")
	third := f.submit(t, pool, "exit 3", "--depends-on", second)

	assert.Contains(t, f.ok(t, "why", second), "Task "+second+" (lint) is queued\n"+
		"  - Pool "+pool+" can order no more hosts: max_hosts 1 is reached.\n    → Raise max_hosts of pool "+pool+", which is 1.")
	blocked := query[model.Explanation](t, f.shell, "why", third)
	assert.Equal(t, "It is blocked until "+second+" (lint) succeeds, which is queued.", blocked.Reasons[0].Text)
	assert.Equal(t, "max_hosts", blocked.Reasons[1].Setting, "the cause at the head of the chain")
	assert.Equal(t, "max_hosts", query[model.Explanation](t, f.shell, "why", pool).Reasons[0].Setting)
	assert.Contains(t, f.ok(t, "why", host), "It is running 1 task")

	gate.open(t)
	f.awaitTask(t, third, model.TaskFailed)
	assert.Contains(t, f.ok(t, "why", third), ") has failed\n  - It failed: exited with status 3.")
	assert.Equal(t, "idle_timeout", query[model.Explanation](t, f.shell, "why", host).Reasons[0].Setting)
	f.run(t, 5, "why", "nothing-of-the-kind")
}
