package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/internal/agent/supervisor"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

const (
	defaultPath    = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	teardownOutput = 64 * model.KiB
)

// workplace turns orders into runs: it decides their folders, user and environment.
type workplace struct {
	root  string
	runAs string
	host  string
}

// InheritedEnvironment returns the few variables of this process that agents and tasks inherit.
func InheritedEnvironment() map[string]string {
	env := map[string]string{"PATH": defaultPath}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if value != "" && (strings.HasPrefix(name, "LC_") || slices.Contains([]string{"PATH", "HOME", "LANG", "LANGUAGE", "TZ"}, name)) {
			env[name] = value
		}
	}
	return env
}

// fileName makes a server's id safe as a file name, also where case is ignored.
func fileName(id string) string {
	if id != "" && len(id) <= 64 && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789-_") == "" {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:12])
}

func attemptName(ref protocol.Ref) string {
	return fileName(ref.Task) + "." + strconv.Itoa(ref.Attempt)
}

func groupName(id string) string { return fileName(id) + ".group" }

// taskSpec describes an attempt's run. Its folders are set even when it returns an error.
func (w workplace) taskSpec(a *attempt, g *group) (supervisor.Spec, error) {
	spec := supervisor.Spec{
		Folder: a.folder, Command: a.Command, Dir: a.Dir, TempDir: a.Dir + ".tmp", Scratch: []string{a.Dir, a.Dir + ".tmp"},
		Timeout: a.Timeout.Std(), KillGrace: a.KillGrace.Std(), MaxOutput: int64(a.MaxOutput),
	}
	facts := map[string]string{
		"MUSTER_TASK_ID": a.Task, "MUSTER_ATTEMPT": strconv.Itoa(a.Attempt), "MUSTER_TASK_NAME": a.Name, "MUSTER_POOL": a.Pool,
		"MUSTER_CPUS": a.limits.CPUs, paramsVariable: a.paramsFile(),
	}
	spec.Mark = paramsVariable + "=" + a.paramsFile()
	own := map[string]string{}
	maps.Copy(own, a.Env)
	a.params.addEnv(own)
	if g != nil {
		spec.Dir, facts["MUSTER_GROUP"] = g.Dir, g.Name
		if !g.Ready {
			spec.Setup = g.Setup
		}
	}
	err := w.personalise(&spec, own, facts)
	return spec, err
}

// teardownSpec describes a group's last run. Its folders are set even when it returns an error.
func (w workplace) teardownSpec(g *group) (supervisor.Spec, error) {
	// The grace counts towards the limit, which is all that the server waits for.
	grace := min(g.KillGrace.Std(), protocol.TeardownLimit/8)
	spec := supervisor.Spec{
		Folder: g.teardown, Command: g.Teardown, Dir: g.Dir, TempDir: g.Dir + ".tmp", Scratch: []string{g.Dir, g.Dir + ".tmp"},
		Timeout: protocol.TeardownLimit - grace, KillGrace: grace, MaxOutput: int64(teardownOutput),
	}
	err := w.personalise(&spec, g.Env, map[string]string{"MUSTER_GROUP": g.Name, "MUSTER_POOL": g.Pool})
	return spec, err
}

// personalise sets the user and environment. A task's own variables override the host's, but not Muster's facts.
func (w workplace) personalise(spec *supervisor.Spec, own, facts map[string]string) error {
	user, err := lookUpAccount(w.runAs)
	if err != nil {
		return err
	}
	env := InheritedEnvironment()
	maps.Copy(env, map[string]string{
		"HOME": user.home, "USER": user.name, "LOGNAME": user.name, "PWD": spec.Dir, "TMPDIR": spec.TempDir,
	})
	maps.Copy(env, own)
	maps.Copy(env, facts)
	env["MUSTER_HOST_ID"] = w.host
	for _, name := range slices.Sorted(maps.Keys(env)) {
		spec.Env = append(spec.Env, name+"="+env[name])
	}
	spec.Account = user.ids
	return nil
}

func (w workplace) folder(name string) string { return filepath.Join(w.root, name) }
