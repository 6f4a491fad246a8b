//go:build upgrade

package upgrade

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds every wait. It matters only when something is wrong.
const patience = 2 * time.Minute

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return strings.TrimSpace(string(content))
}

// process is one run of either release's muster.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited context.Context
}

// start inherits nothing that could point muster at a server or folder other than the test's.
func start(t *testing.T, binary string, env []string, args ...string) *process {
	t.Helper()
	home := t.TempDir()
	log, err := os.Create(filepath.Join(home, "log"))
	require.NoError(t, err)
	defer log.Close()
	exited, exit := context.WithCancel(context.Background())
	p := &process{cmd: exec.CommandContext(context.Background(), binary, args...), log: log.Name(), exited: exited}
	p.cmd.Env = slices.Concat(env, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "MUSTER_MONGOD=" + programs.mongod, "AWS_EC2_METADATA_DISABLED=true"})
	p.cmd.Stdout, p.cmd.Stderr = log, log
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		exit()
	}()
	t.Cleanup(func() {
		p.stop()
		if t.Failed() {
			t.Logf("%s %s printed:\n%s", filepath.Base(binary), args[0], read(t, p.log))
		}
	})
	return p
}

// wait returns the exit status, which is -1 for a process that had to be killed.
func (p *process) wait() int {
	overdue := time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() })
	defer overdue.Stop()
	<-p.exited.Done()
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) stop() int {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have exited
	return p.wait()
}

func (p *process) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, "muster has printed "+text, func() bool {
		running := p.exited.Err() == nil
		printed := strings.Contains(read(t, p.log), text)
		require.True(t, printed || running, "muster exited without printing %q", text)
		return printed
	})
}
