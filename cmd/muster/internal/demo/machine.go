package demo

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent"
)

// machine is a `muster agent`, started as an admin would start one on a physical machine.
type machine struct {
	dir    string
	agent  *exec.Cmd
	log    bytes.Buffer // read only once the agent has exited
	exited chan struct{}
}

// startMachine calls onExit when the agent has ended.
func startMachine(url, token, dir string, onExit func(error)) (*machine, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, errors.Wrap(err, "finding muster's own executable")
	}
	m := &machine{dir: dir, exited: make(chan struct{})}
	m.agent = &exec.Cmd{
		Path: executable,
		Args: []string{executable, "agent", "--pool", labName, "--name", machineName, "--data-dir", dir, "--cpus", "2", "--memory", "4GiB"},
		Env:  []string{"MUSTER_URL=" + url, "MUSTER_TOKEN=" + token},
		// A session of its own keeps Ctrl-C from the agent, so that the demo can stop it in order.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		Stderr:      &m.log,
	}
	for name, value := range agent.InheritedEnvironment() {
		m.agent.Env = append(m.agent.Env, name+"="+value)
	}
	if err := m.agent.Start(); err != nil {
		return nil, errors.Wrap(err, "starting the agent")
	}
	go func() {
		defer close(m.exited)
		_ = m.agent.Wait()
		onExit(errors.Errorf("the agent ended with %s:\n%s", m.agent.ProcessState, m.log.String()))
	}()
	return m, nil
}

// powerOff ends the agent and also its tasks, which would outlive it by design.
func (m *machine) powerOff(ctx context.Context) error {
	_ = m.agent.Process.Kill() // it may have exited
	<-m.exited
	return errors.Wrap(agent.Destroy(ctx, m.dir), "stopping the physical machine")
}
