package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/model"
)

// awaitIdleTask waits until a task of the template is running and has printed "ready".
func (s shell) awaitIdleTask(t *testing.T, pool, template string) (id string) {
	t.Helper()
	eventually(t, template+" is running", func() bool {
		for _, task := range query[[]model.Task](t, s, "tasks", "--pool", pool, "--user", model.IdleUser, "--state", "running") {
			if task.Name == template {
				id = task.ID
			}
		}
		return id != ""
	})
	s.awaitOutput(t, id, "ready")
	return id
}

func TestIdleTemplatesTakeTurns(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	pool := f.staticPool(t, "idle_tasks:",
		"- {name: a, command: exit 0}", "- {name: b, command: exit 0}", "- {name: daily, command: exit 0, cooldown: 1d}",
		"- {name: elsewhere, command: exit 0, selector: {disk: ssd}}")
	m := f.enrol(t, "1", "--pool", pool)
	want := []string{"a", "b", "daily", "a", "b", "a"}
	var ran []string
	eventually(t, "enough have run", func() bool {
		ran = nil
		for _, task := range query[[]model.Task](t, f.shell, "tasks", "--pool", pool, "--state", "succeeded") {
			ran = append(ran, task.Name)
		}
		return len(ran) >= len(want)
	})
	assert.Equal(t, want, ran[:len(want)])

	f.applyStaticPool(t, pool, "idle_tasks: [{name: broken, command: exit 3}]")
	eventually(t, "the failing template backs off", func() bool {
		job := query[model.Job](t, f.shell, "trigger", "idle-submit", "--pool", pool, "--dry-run")
		return slices.ContainsFunc(job.Result.Decisions, func(d model.Decision) bool { return strings.HasPrefix(d.Reason, "broken backs off") })
	})
	assert.Regexp(t, `(?m)^broken .* [1-9]$`, f.ok(t, "hosts", m.name))
}

func TestAUsersTaskPreemptsOnlyWhatItNeeds(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	const (
		large    = "- {name: large, cpus: 2, command: 'echo ready; sleep 300'}"
		stubborn = `- {name: stubborn, command: 'trap "echo asked" TERM; echo ready; while :; do sleep 1; done'}`
	)
	pool := f.staticPool(t, "kill_grace: 1s", "idle_tasks:", large, stubborn)
	m := f.enrol(t, "3", "--pool", pool)
	spared, victim := f.awaitIdleTask(t, pool, "large"), f.awaitIdleTask(t, pool, "stubborn")

	task := f.awaitTask(t, f.submit(t, pool, "true"), model.TaskSucceeded)
	killed := f.awaitTask(t, victim, model.TaskCancelled)
	assert.Contains(t, killed.Reason, "pre-empted by "+task.ID)
	assert.Contains(t, f.ok(t, "logs", victim), "asked", "SIGTERM comes first")
	assert.Equal(t, new(137), killed.ExitCode)
	assert.GreaterOrEqual(t, task.StartedAt.Sub(task.SubmittedAt), time.Second, "the task waits for the room")
	f.awaitTask(t, spared, model.TaskRunning)

	again := f.awaitIdleTask(t, pool, "stubborn")
	for _, run := range query[model.Host](t, f.shell, "hosts", m.id).IdleRuns {
		assert.Zero(t, run.Failures, run.Template)
	}

	f.applyStaticPool(t, pool, "kill_grace: 1s", "idle_tasks:", stubborn)
	assert.Contains(t, f.awaitTask(t, spared, model.TaskCancelled).Reason, "template has been removed")
	f.awaitTask(t, again, model.TaskRunning)
}
