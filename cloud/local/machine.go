package local

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gofrs/flock"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/agent"
	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/proc"
)

// machine is a host's folder, which is also its agent's data folder.
type machine string

const (
	recordFile    = "machine.json"
	bootstrapFile = "bootstrap.json"
	// The agent inherits its log already locked, so the lock shows that it lives even before anyone has recorded
	// its pid.
	logFile = "agent.log"

	terminateLimit = 10 * time.Second
)

type record struct {
	Size  string  `json:"size"`
	Agent proc.ID `json:"agent,omitzero"`
}

func (m machine) path(name string) string { return filepath.Join(string(m), name) }

func (m machine) exists() bool {
	_, err := os.Stat(string(m))
	return !errors.Is(err, fs.ErrNotExist)
}

// record is zero until a launch has written it.
func (m machine) record() record {
	stored, _ := disk.Read[record](m.path(recordFile))
	return stored
}

func (m machine) launch(ctx context.Context, request cloud.Request, command []string) error {
	lock, err := lockFolder(ctx, string(m), true)
	if err != nil {
		return err
	}
	defer lock.Close()
	if m.record().Agent.PID != 0 {
		return nil
	}
	log, err := m.openLog()
	if err != nil {
		return err
	}
	defer log.Close()
	if free, err := lockForChild(log); err != nil || !free {
		return err // if not free, an earlier call got as far as starting the agent
	}
	child, err := m.startAgent(request, command, log)
	if err != nil {
		if m.remove(ctx) != nil {
			return err
		}
		return cloud.WithKind(kindOf(err), err)
	}
	// It is identified before it can be reaped, while the pid is surely its own.
	id, err := proc.Identify(child.Process.Pid)
	go func() { _ = child.Wait() }()
	if err != nil {
		return err
	}
	return disk.Write(m.path(recordFile), record{Size: request.Size.Name, Agent: id})
}

func (m machine) openLog() (*os.File, error) {
	log, err := os.OpenFile(m.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return log, errors.WithStack(err)
}

func (m machine) startAgent(request cloud.Request, command []string, log *os.File) (*exec.Cmd, error) {
	if err := disk.Write(m.path(recordFile), record{Size: request.Size.Name}); err != nil {
		return nil, err
	}
	if err := disk.Write(m.path(bootstrapFile), request.Agent); err != nil {
		return nil, err
	}
	executable, err := filepath.Abs(command[0])
	if err != nil {
		return nil, errors.WithStack(err)
	}
	child := &exec.Cmd{Path: executable, Args: command, Dir: "/", Stdout: log, Stderr: log, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	for name, value := range agent.InheritedEnvironment() {
		child.Env = append(child.Env, name+"="+value)
	}
	return child, errors.Wrap(child.Start(), "starting the agent")
}

// kindOf sorts the failures that left no machine.
func kindOf(err error) cloud.Kind {
	for _, shortage := range []error{syscall.EAGAIN, syscall.ENOMEM, syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE} {
		if errors.Is(err, shortage) {
			return cloud.NoCapacity
		}
	}
	return cloud.Invalid
}

func (m machine) terminate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, terminateLimit)
	defer cancel()
	lock, err := lockFolder(ctx, string(m), false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	if err := m.killAgent(ctx); err != nil {
		return err
	}
	return m.remove(ctx)
}

func (m machine) killAgent(ctx context.Context) error {
	if err := m.record().Agent.Kill(); err != nil {
		return err
	}
	log := flock.New(m.path(logFile), flock.SetFlag(os.O_RDONLY))
	defer log.Close()
	_, err := backoff.Retry(ctx, func() (bool, error) {
		if free, err := log.TryLock(); free || errors.Is(err, fs.ErrNotExist) {
			return true, nil
		} else if err != nil {
			return false, backoff.Permanent(err)
		}
		// An agent that its launch did not record can be found once it has taken its data folder.
		if m.record().Agent.PID == 0 {
			if err := agent.Destroy(ctx, string(m)); err != nil {
				return false, backoff.Permanent(err)
			}
		}
		return false, errors.New("it is still running")
	}, backoff.WithBackOff(backoff.NewConstantBackOff(lockInterval)))
	return errors.Wrap(err, "waiting for the agent to end")
}

func (m machine) remove(ctx context.Context) error {
	if err := agent.Destroy(ctx, string(m)); err != nil {
		return err
	}
	return disk.RemoveTree(string(m))
}
