//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"
)

// machine is a real agent behind a link of its own.
type machine struct {
	entry // guarded by the provider's mutex
	size  string
	dir   string
	agent *process
	link  link

	power sync.Mutex
	off   bool
}

func (m *machine) boot(binary string, bootstrap protocol.Bootstrap) (err error) {
	for i, server := range bootstrap.URLs {
		if bootstrap.URLs[i], err = m.link.to(server); err != nil {
			return err
		}
	}
	text, err := json.Marshal(bootstrap)
	if err != nil {
		return errors.WithStack(err)
	}
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return errors.WithStack(err)
	}
	file := filepath.Join(m.dir, "bootstrap.json")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return errors.WithStack(err)
	}
	m.agent = &process{name: m.host, log: filepath.Join(m.dir, "agent.log"), env: []string{"HOME=" + m.dir},
		args: []string{binary, "agent", "--bootstrap", file, "--data-dir", filepath.Join(m.dir, "data"), "--cgroup", "off"}}
	return m.startAgent()
}

func (m *machine) startAgent() error {
	m.power.Lock()
	defer m.power.Unlock()
	if m.off {
		return nil
	}
	return m.agent.start()
}

// powerOff kills the agent, its supervisors and their tasks, with no warning.
func (m *machine) powerOff() {
	m.power.Lock()
	defer m.power.Unlock()
	if m.off {
		return
	}
	m.off = true
	m.agent.kill()
	m.link.close()
	supervisors, _ := os.ReadDir(filepath.Join(m.dir, "data", "state", "supervisors")) // there may be none yet
	for _, file := range supervisors {
		if supervisor := proc.Parse(file.Name()); supervisor.Alive() {
			_ = proc.KillSession(context.Background(), supervisor)
		}
	}
}

// busy reports whether the agent holds an attempt. It only aims faults, and is no evidence.
func (m *machine) busy() bool {
	runs, _ := os.ReadDir(filepath.Join(m.dir, "data", "state", "runs"))
	return len(runs) > 0
}
