package fleet

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/model"
)

func TestOnlyALiveRegistrationKeepsTheGitHubSectionFromChanging(t *testing.T) {
	p := start(t)
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte("secret"), 0o600))
	apply := func(apiURL string) error {
		return errOf(p.Apply(p.ctx, "root", &model.Config{GitHub: &model.GitHub{
			Org: "acme", APIURL: apiURL, TokenFile: secret, WebhookSecretFile: secret, Runners: []model.GitHubRunner{{Labels: []string{"linux"}, Pool: "lab"}},
		}}, false))
	}
	runner := func() string {
		job := ci.Sighting{Facts: ci.Facts{ID: 1, Repository: "acme/app", Name: "build", Labels: []string{"linux"}}, Status: ci.Queued}
		must(p.SeeJobs(p.ctx, []ci.Sighting{job}, false))
		s := must(p.GitHubSnapshot(p.ctx))
		plan := ci.Decide(s.Snapshot)
		made := must(p.MatchRunners(p.ctx, s, plan)).Done[0].Subject
		assert.Equal(t, 1, must(p.MatchRunners(p.ctx, s, plan)).Conflicts, "the same plan makes no second runner")
		return made
	}
	require.NoError(t, apply("http://127.0.0.1:1/mistyped"))
	first := runner()
	require.NoError(t, apply("http://127.0.0.1:1"))
	p.expect(model.TaskCancelled, first)

	second, machine := runner(), p.enrol("bench", 1)
	p.dispatch()
	require.Empty(t, machine.poll().Start, "it has no configuration yet")
	require.NoError(t, p.Registered(p.ctx, second, must(p.BeginRegistration(p.ctx, "ours", second)), 7, "config"))
	assert.Equal(t, "config", machine.poll().Start[0].Env[runnerConfigVariable])
	require.ErrorContains(t, apply("http://127.0.0.1:1/other"), second)

	machine.exit(ref(second, 1), 0)
	assert.Empty(t, must(p.StoredTask(p.ctx, second)).Env)
	require.NoError(t, apply("http://127.0.0.1:1/other"))
}
