package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

// slurm is a private cluster of this machine, declared with 32 CPUs.
type slurm struct {
	b   *testing.B
	dir string
}

const slurmConfig = `ClusterName=bench
SlurmctldHost=%[5]s(127.0.0.1)
SlurmctldPort=%[3]d
SlurmdPort=%[4]d
SlurmUser=%[2]s
SlurmdUser=%[2]s
AuthInfo=socket=%[1]s/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=%[1]s
SlurmdSpoolDir=%[1]s/spool
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdPidFile=%[1]s/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=%[5]s NodeAddr=127.0.0.1 CPUs=32
PartitionName=all Nodes=ALL Default=YES
`

func unusedPort(b *testing.B) int {
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr).Port
}

func startSlurm(b *testing.B) *slurm {
	// Short, since it holds a socket.
	dir, err := os.MkdirTemp("", "slurm")
	require.NoError(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	me, err := user.Current()
	require.NoError(b, err)
	host, err := os.Hostname()
	require.NoError(b, err)
	host, _, _ = strings.Cut(host, ".")
	s := &slurm{b: b, dir: dir}
	require.NoError(b, os.WriteFile(s.path("slurm.conf"), fmt.Appendf(nil, slurmConfig, dir, me.Username, unusedPort(b), unusedPort(b), host), 0o600))
	require.NoError(b, os.WriteFile(s.path("munge.key"), []byte(rand.Text()+rand.Text()), 0o600))
	s.daemon("munged", "--foreground", "--force", "--key-file", s.path("munge.key"), "--socket", s.path("munge.socket"),
		"--pid-file", s.path("munge.pid"), "--seed-file", s.path("munge.seed"))
	require.Eventually(b, func() bool { _, err := os.Stat(s.path("munge.socket")); return err == nil }, patience, 10*time.Millisecond)
	s.daemon("slurmctld", "-D")
	s.daemon("slurmd", "-D")
	s.awaitIdle()
	return s
}

func (s *slurm) path(name string) string { return filepath.Join(s.dir, name) }

func (s *slurm) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Env, cmd.Dir = append(os.Environ(), "SLURM_CONF="+s.path("slurm.conf")), s.dir
	return cmd
}

func (s *slurm) daemon(program string, args ...string) {
	var log transcript
	cmd := s.command(program, args...)
	cmd.Stderr, cmd.WaitDelay = &log, time.Second
	require.NoError(s.b, cmd.Start(), "this benchmark needs Debian's slurmctld, slurmd, slurm-client and munge on the PATH")
	s.b.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if _ = cmd.Wait(); s.b.Failed() {
			s.b.Logf("%s:\n%.2000s", program, log.String())
		}
	})
}

func (s *slurm) awaitIdle() {
	require.Eventually(s.b, func() bool {
		state, _ := s.command("sinfo", "--noheader", "--format=%t").Output()
		queue, err := s.command("squeue", "--noheader").Output()
		return strings.TrimSpace(string(state)) == "idle" && err == nil && len(queue) == 0
	}, patience, 100*time.Millisecond)
}

func (s *slurm) sbatch(script string, flags ...string) {
	output, err := s.command("sbatch", append(flags, "--output=/dev/null", "--wrap", script)...).CombinedOutput()
	require.NoError(s.b, err, "%s", output)
}

// stamps is a file to which each command adds the time at which it ran.
type stamps string

func newStamps(b *testing.B) stamps { return stamps(writeFile(b, "stamps", "")) }

func (s stamps) script() string { return "date +%s%N >> " + string(s) }

// last waits for so many, and returns the latest.
func (s stamps) last(b *testing.B, count int) time.Time {
	var lines []string
	require.Eventually(b, func() bool {
		content, _ := os.ReadFile(string(s))
		lines = strings.Fields(string(content))
		return len(lines) >= count
	}, 10*time.Minute, 50*time.Millisecond)
	require.Len(b, lines, count)
	nanoseconds, err := strconv.ParseInt(slices.Max(lines), 10, 64)
	require.NoError(b, err)
	return time.Unix(0, nanoseconds)
}

// Both systems are driven by their own commands, and timed from just before that command starts, by the clock
// readings of the same script.
func BenchmarkAgainstSlurm(b *testing.B) {
	f, api := benchFleet(b)
	pool := applyMany(b, api, model.ProviderStatic, 1)[0]
	agent := f.as(f.read(b, "admin-token")).start(b, "agent", "--pool", pool, "--name", "bench", "--data-dir", agentDir(b), "--cpus", "32", "--memory", "32GiB")
	require.NoError(b, agent.await("running as host"))
	runOne(b, api, pool)
	peer := startSlurm(b)

	b.Run("submit to start", func(b *testing.B) {
		median := func(submit func(script string), settle func()) float64 {
			var samples []float64
			for i := range 31 {
				time.Sleep(time.Duration(i) * 33 * time.Millisecond) // to fall on every phase of a scheduler's second
				file, began := newStamps(b), time.Now()
				submit(file.script())
				samples = append(samples, 1000*file.last(b, 1).Sub(began).Seconds())
				settle()
			}
			return slices.Sorted(slices.Values(samples))[len(samples)/2]
		}
		ours := median(func(script string) { f.submit(b, pool, script) }, func() {})
		theirs := median(func(script string) { peer.sbatch(script) }, peer.awaitIdle)
		reportRatio(b, "ms", ours, theirs, theirs/ours)
	})

	b.Run("1000 commands", func(b *testing.B) {
		const commands = 1000
		file := newStamps(b)
		tasks := writeFile(b, "tasks.yaml", strings.Repeat(fmt.Sprintf("- command: %q\n", file.script()), commands))
		members := family(agent.cmd.Process.Pid)
		agentPeak := watchPeak(b, func() float64 { return residentMiB(b, members[0]) })
		began := time.Now()
		f.ok(b, "submit", "--pool", pool, "-f", tasks)
		ours := commands / file.last(b, commands).Sub(began).Seconds()
		b.ReportMetric(agentPeak(), "agent-peak-MiB")
		b.ReportMetric(residentMiB(b, members[1]), "supervisor-MiB")

		file, began = newStamps(b), time.Now()
		peer.sbatch(file.script(), fmt.Sprint("--array=1-", commands))
		theirs := commands / file.last(b, commands).Sub(began).Seconds()
		reportRatio(b, "a-second", ours, theirs, ours/theirs)
	})
}
