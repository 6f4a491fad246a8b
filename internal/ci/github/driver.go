package github

import (
	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/model"
)

// Name is that of the system's settings, jobs and origin.
const Name = "github"

func init() {
	ci.Register(ci.Driver[model.GitHub]{
		Name: Name, Title: "GitHub",
		Field:  func(config *model.Config) *model.GitHub { return config.GitHub },
		Check:  check,
		Verify: checkFiles,
		Describe: func(g *model.GitHub) ci.Description {
			return ci.Description{Account: g.APIURL + " " + g.Org + " " + g.Repo, Kinds: g.Runners}
		},
		Open: func(g *model.GitHub) (ci.System, error) { return New(*g) },
		// Each runner gets its own copy, because a runner writes its credentials beside its program.
		DefaultCommand: model.Command{"/bin/sh", "-c", "cp -R /opt/actions-runner/. . && exec ./run.sh"},
		UnusedSetting:  "github.runner_group_id", UnusedAdvice: "if that lasts, see its output, and check that its runner group allows %s",
	})
}
