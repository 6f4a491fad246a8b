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

// specBuilder turns orders into the supervisor's specs: it decides their folders, user and environment.
type specBuilder struct {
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
func (b specBuilder) taskSpec(a *attempt, g *group) (supervisor.Spec, error) {
	spec := supervisor.Spec{
		Folder: a.folder, Command: a.Command, Dir: a.Dir, TempDir: a.Dir + ".tmp", Scratch: []string{a.Dir, a.Dir + ".tmp"},
		Timeout: a.Timeout.Std(), KillGrace: a.KillGrace.Std(), MaxOutput: int64(a.MaxOutput),
	}
	builtIn := map[string]string{
		"MUSTER_TASK_ID": a.Task, "MUSTER_ATTEMPT": strconv.Itoa(a.Attempt), "MUSTER_TASK_NAME": a.Name, "MUSTER_POOL": a.Pool,
		"MUSTER_CPUS": a.limits.CPUs, paramsVariable: a.paramsFile(),
	}
	spec.Mark = paramsVariable + "=" + a.paramsFile()
	taskEnv := map[string]string{}
	maps.Copy(taskEnv, a.Env)
	a.params.addEnv(taskEnv)
	if g != nil {
		spec.Dir, builtIn["MUSTER_GROUP"] = g.Dir, g.Name
		if !g.Ready {
			spec.Setup = g.Setup
		}
	}
	err := b.setUserAndEnv(&spec, taskEnv, builtIn)
	return spec, err
}

// teardownSpec describes a group's last run. Its folders are set even when it returns an error.
func (b specBuilder) teardownSpec(g *group) (supervisor.Spec, error) {
	// The server waits only for TeardownLimit, so the kill grace must fit inside it.
	grace := min(g.KillGrace.Std(), protocol.TeardownLimit/8)
	spec := supervisor.Spec{
		Folder: g.teardown, Command: g.Teardown, Dir: g.Dir, TempDir: g.Dir + ".tmp", Scratch: []string{g.Dir, g.Dir + ".tmp"},
		Timeout: protocol.TeardownLimit - grace, KillGrace: grace, MaxOutput: int64(teardownOutput),
	}
	err := b.setUserAndEnv(&spec, g.Env, map[string]string{"MUSTER_GROUP": g.Name, "MUSTER_POOL": g.Pool})
	return spec, err
}

// setUserAndEnv sets the user and environment. A task's variables override the host's, but not Muster's built-in ones.
func (b specBuilder) setUserAndEnv(spec *supervisor.Spec, taskEnv, builtIn map[string]string) error {
	user, err := lookUpAccount(b.runAs)
	if err != nil {
		return err
	}
	env := InheritedEnvironment()
	maps.Copy(env, map[string]string{
		"HOME": user.home, "USER": user.name, "LOGNAME": user.name, "PWD": spec.Dir, "TMPDIR": spec.TempDir,
	})
	maps.Copy(env, taskEnv)
	maps.Copy(env, builtIn)
	env["MUSTER_HOST_ID"] = b.host
	for _, name := range slices.Sorted(maps.Keys(env)) {
		spec.Env = append(spec.Env, name+"="+env[name])
	}
	spec.Account = user.ids
	return nil
}

func (b specBuilder) folder(name string) string { return filepath.Join(b.root, name) }
