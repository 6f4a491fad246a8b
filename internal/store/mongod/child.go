package mongod

import (
	"context"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

const (
	pollInterval = 10 * time.Millisecond
	// shutdownGrace is how long mongod gets to stop in order before it is killed.
	// Its journal makes a kill safe, at the price of a slower next start.
	shutdownGrace = 20 * time.Second
)

// child is a process in its own session that, where the OS allows, ends with ours.
type child struct {
	cmd  *exec.Cmd
	life context.Context // ends when the process has exited
}

func startChild(cmd *exec.Cmd) (*child, error) {
	cmd.SysProcAttr = childAttributes()
	life, exited := context.WithCancel(context.Background())
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the forking thread ends, not the
		// process, so this goroutine keeps its thread while the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer exited()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return nil, errors.WithStack(err)
	}
	return &child{cmd: cmd, life: life}, nil
}

func (c *child) running() bool { return c.life.Err() == nil }

func (c *child) kill() {
	_ = c.cmd.Process.Kill() // Fails only if it has ended already.
	<-c.life.Done()
}

// stop ends the child, by force once ctx or the grace period is over.
func (c *child) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	_ = c.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-c.life.Done():
		return nil
	case <-ctx.Done():
		c.kill()
		return errors.Wrap(ctx.Err(), "mongod was killed before it had shut down, and will recover from its journal at the next start")
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// poll calls check until it is done or fails, or ctx ends.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
