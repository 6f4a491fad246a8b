package mongod

import (
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMongodEndsWithItsOwner(t *testing.T) {
	t.Parallel()
	opts := newOptions(t)
	dir := folder(opts.Dir)
	kill := startOwner(t, opts)
	awaitURI(t, dir)
	require.True(t, hasProcess(t, dir))
	kill()
	await(t, func() bool { return !hasProcess(t, dir) })
}

func TestAChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	var (
		sleeper *child
		err     error
		thread  int
		caller  sync.WaitGroup
	)
	caller.Go(func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		thread = syscall.Gettid()
		sleeper, err = startChild(exec.Command("sleep", "600"))
	})
	caller.Wait()
	require.NoError(t, err)
	// Go parks the main thread instead of ending it.
	await(t, func() bool { return thread == syscall.Getpid() || !exists("/proc/self/task/"+strconv.Itoa(thread)) })
	sleeper.kill()
	assert.Equal(t, "signal: killed", sleeper.cmd.ProcessState.String())
}
