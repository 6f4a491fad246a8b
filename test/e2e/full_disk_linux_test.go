package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/model"
)

// smallDisk holds an agent's data folder. It is a tmpfs where one may be mounted. Elsewhere a limit on the size of
// files, which needs no privilege, makes the agent's and the supervisor's writes fail.
type smallDisk struct {
	dir     string
	mounted bool
}

func newSmallDisk(t *testing.T, mount bool) smallDisk {
	d := smallDisk{dir: t.TempDir()}
	if !mount {
		return d
	}
	if err := unix.Mount("tmpfs", d.dir, "tmpfs", 0, "size=2m"); err != nil {
		t.Logf("no tmpfs can be mounted (%v), so a limit on the size of files stands in", err)
		return d
	}
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(d.dir, unix.MNT_DETACH)) })
	d.mounted = true
	return d
}

// fill returns the error that writes now get.
func (d smallDisk) fill(t *testing.T, m machine) (cause syscall.Errno, free func()) {
	if d.mounted {
		filler := filepath.Join(d.dir, "filler")
		require.ErrorIs(t, os.WriteFile(filler, make([]byte, 4<<20), 0o600), syscall.ENOSPC)
		return syscall.ENOSPC, func() { require.NoError(t, os.Remove(filler)) }
	}
	var usual unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	limit := func(size uint64) {
		for _, pid := range []int{m.cmd.Process.Pid, m.supervisor(t)} {
			require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil))
		}
	}
	limit(0)
	return syscall.EFBIG, func() { limit(usual.Cur) }
}

func TestAFullDiskOnAHost(t *testing.T) {
	t.Parallel()
	for name, mount := range map[string]bool{"tmpfs": true, "file size limit": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testFullDisk(t, newSmallDisk(t, mount))
		})
	}
}

func testFullDisk(t *testing.T, disk smallDisk) {
	f, gate := sharedFleet(t), newGate(t)
	pool := f.staticPool(t, "kill_grace: 1s", "quarantine_after: 3")
	m := machine{name: f.name("machine"), dir: agentDirIn(t, disk.dir)}
	m.process = f.as(f.read(t, "admin-token")).start(t, "agent", "--name", m.name, "--data-dir", m.dir, "--cpus", "4", "--pool", pool, "--label", "disk=small")
	here := []string{"--selector", "disk=small", "--retries", "0"}
	quiet := f.submit(t, pool, "echo ready; "+gate.script(), here...)
	loud := f.submit(t, pool, "echo ready; "+gate.script()+"; yes", here...)
	doomed := f.submit(t, pool, "echo ready; sleep 600", here...)
	for _, id := range []string{quiet, loud, doomed} {
		f.awaitOutput(t, id, "ready")
	}

	cause, free := disk.fill(t, m)
	f.ok(t, "cancel", doomed)
	f.awaitTask(t, doomed, model.TaskCancelled)
	// Its files give room back when they go, so the disk is filled again after that.
	free()
	eventually(t, "the cancelled task's files are gone", func() bool {
		runs, err := filepath.Glob(filepath.Join(m.dir, "state", "runs", "*.journal"))
		return err == nil && len(runs) == 2
	})
	_, free = disk.fill(t, m)
	assert.Contains(t, f.awaitTask(t, f.submit(t, pool, "true", here...), model.TaskFailed).Reason, cause.Error(), "a task that cannot start")
	gate.open(t)
	f.awaitTask(t, quiet, model.TaskSucceeded)
	assert.Contains(t, f.awaitTask(t, loud, model.TaskFailed).Reason, cause.Error(), "a task whose output has no room")
	free()
	assert.Equal(t, "hello", f.ok(t, "submit", "--pool", pool, "--retries", "0", "--wait", "--", "echo", "hello"), "space is back")

	// A disk that stays full takes its host out of service, and the task runs elsewhere.
	eventually(t, "the host holds no task's files", func() bool { return folderSize(filepath.Join(m.dir, "state", "runs")) == 0 })
	_, free = disk.fill(t, m)
	moved := f.submit(t, pool, "true", "--retries", "5")
	f.awaitHost(t, m.name, model.HostQuarantined)
	other := f.enrol(t, "1", "--pool", pool)
	assert.Equal(t, other.id, f.awaitTask(t, moved, model.TaskSucceeded).Host)
	free()
	f.ok(t, "hosts", "uncordon", m.name)
	f.awaitTask(t, f.submit(t, pool, "echo back", here...), model.TaskSucceeded)
	assert.Equal(t, 0, m.stop(syscall.SIGTERM), "one agent has lived through it all:\n%s", m.output())
}
