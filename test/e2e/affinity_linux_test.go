package e2e

import (
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/model"
)

func affinityOf(t testing.TB, pid string) (set unix.CPUSet) {
	t.Helper()
	number, err := strconv.Atoi(strings.TrimSpace(pid))
	require.NoError(t, err)
	require.NoError(t, unix.SchedGetaffinity(number, &set))
	return set
}

func overlap(a, b unix.CPUSet) bool {
	for i := range a {
		if a[i]&b[i] != 0 {
			return true
		}
	}
	return false
}

func TestASharedTaskMovesOffAPinnedCoreAndBack(t *testing.T) {
	t.Parallel()
	f, pinGate := sharedFleet(t), newGate(t)
	pool := f.staticPool(t)
	m := f.enrolWith(t, pool)
	shared := f.submit(t, pool, "sleep 300 & echo $!; wait", "--cpus", "0.5")
	child := f.printed(t, shared)
	all := affinityOf(t, child)
	pinned := f.submit(t, pool, "echo $$; "+pinGate.script(), "--pin", "cores", "--cpus", "0.5")
	if runtime.NumCPU() == 1 {
		f.ok(t, "submit", "--pool", pool, "--cpus", "0.1", "--priority", "1", "--wait", "--", "true")
		assert.Equal(t, model.TaskQueued, query[model.Task](t, f.shell, "tasks", pinned).State, "the shared task keeps the only CPU")
		return
	}

	own := affinityOf(t, f.printed(t, pinned))
	assert.Equal(t, 1, own.Count())
	assert.False(t, overlap(own, affinityOf(t, child)), "it left before the owner started")
	pinGate.open(t)
	eventually(t, "it is back", func() bool { return affinityOf(t, child) == all })
	eventually(t, "both moves are acknowledged", func() bool { return f.assignment(t, m, shared).Runtime.Applied == 3 })
	assert.Len(t, f.awaitTask(t, shared, model.TaskRunning).Attempts, 1)
}

func TestPinnedProcessesShareNoCPU(t *testing.T) {
	t.Parallel()
	f, gate := sharedFleet(t), newGate(t)
	pool := f.staticPool(t)
	f.enrolWith(t, pool)
	var taken []unix.CPUSet
	for range min(runtime.NumCPU(), 3) {
		own := affinityOf(t, f.printed(t, f.submit(t, pool, "echo $$; "+gate.script(), "--pin", "cores")))
		assert.Equal(t, 1, own.Count())
		assert.NotContains(t, taken, own)
		taken = append(taken, own)
	}
}

// From just before a pinned task is submitted, or its process is killed, until the kernel shows that a shared task has moved.
func BenchmarkPinToMove(b *testing.B) {
	require.Greater(b, runtime.NumCPU(), 1, "a task needs a second CPU to move to")
	f, api := benchFleet(b)
	applyPools(b, api, model.NewPool("lab", model.ProviderStatic))
	agent, err := f.spawn("agent", "--url", f.url, "--token-file", filepath.Join(f.dir, "admin-token"),
		"--pool", "lab", "--name", "rack", "--data-dir", agentDir(b))
	require.NoError(b, err)
	b.Cleanup(func() { agent.stop(syscall.SIGTERM) })
	submit := func(pin model.Pin) string {
		receipt, err := api.Submit(b.Context(), model.Submission{Pool: "lab", Tasks: []model.TaskSpec{{Command: script("echo $$; exec sleep 600"), Pin: pin}}})
		require.NoError(b, err)
		return receipt.Tasks[0]
	}
	pidOf := func(id string) (pid string) {
		require.Eventually(b, func() bool {
			output, err := api.Output(b.Context(), id, 0, 0)
			pid = strings.TrimSpace(string(output.Data))
			return err == nil && pid != ""
		}, patience, 20*time.Millisecond)
		return pid
	}
	shared := pidOf(submit(model.PinNone))
	timeMove := func(cause func()) time.Duration {
		before, began := affinityOf(b, shared), time.Now()
		for cause(); affinityOf(b, shared) == before; time.Sleep(time.Millisecond) {
			require.Less(b, time.Since(began), patience)
		}
		return time.Since(began)
	}
	var off, back []time.Duration
	for range 30 {
		var pinned string
		off = append(off, timeMove(func() { pinned = submit(model.PinCores) }))
		pid, err := strconv.Atoi(pidOf(pinned))
		require.NoError(b, err)
		back = append(back, timeMove(func() { require.NoError(b, syscall.Kill(pid, syscall.SIGKILL)) }))
	}
	b.Run("off", func(b *testing.B) { reportSpread(b, off) })
	b.Run("back", func(b *testing.B) { reportSpread(b, back) })
}
