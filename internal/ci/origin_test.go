package ci_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

func queuedJob(id int64, repository string) ci.Sighting {
	return ci.Sighting{CIFacts: record.CIFacts{ID: id, RunID: 1, Repository: repository, Name: "build", Labels: []string{"linux"}}, Status: record.CIQueued}
}

func TestOnlyALiveRegistrationKeepsTheGitHubSectionFromChanging(t *testing.T) {
	l, ctx := start(t), t.Context()
	github := l.GitHub()
	runner := func() string {
		must(github.See(ctx, []ci.Sighting{queuedJob(1, "acme/app")}, false))
		pass := must(github.Load(ctx))
		plan := ci.Decide(pass.Snapshot)
		made := must(github.ApplyPlan(ctx, pass, plan)).Done[0].Subject
		assert.Equal(t, 1, must(github.ApplyPlan(ctx, pass, plan)).Conflicts, "the same plan makes no second runner")
		return made
	}
	require.NoError(t, l.applyGitHub("http://127.0.0.1:1/mistyped"))
	first := runner()
	require.NoError(t, l.applyGitHub("http://127.0.0.1:1"))
	require.Equal(t, model.TaskCancelled, l.task(first).State)

	second, env := runner(), map[string]string{"RUNNER_CONFIG": "config"}
	l.enrol()
	require.Equal(t, 1, must(l.Dispatcher.Round(ctx)))
	require.Empty(t, l.poll(), "it has no configuration yet")
	require.NoError(t, github.Registered(ctx, second, must(github.BeginRegistration(ctx, "ours", second)), 7, env))
	assert.Subset(t, l.poll()[0].Env, env)
	require.ErrorContains(t, l.applyGitHub("http://127.0.0.1:1/other"), second)

	l.exit(second)
	assert.Empty(t, must(l.DB.Tasks.Get(ctx, second)).Env)
	require.NoError(t, l.applyGitHub("http://127.0.0.1:1/other"))
}
