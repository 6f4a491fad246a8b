package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/confine"
	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

const (
	// startDelay holds back the news of a start, so that a short run's start and end cost the agent one message and the
	// server one write.
	startDelay      = 50 * time.Millisecond
	groupCheckEvery = 10 * time.Millisecond
	killTimeout     = 5 * time.Second // how long to wait for killed processes; one stuck in the kernel may never exit
)

// execute runs one command to its end, and leaves nothing of its process group.
func (r *run) execute(command []string, cgroup confine.Cgroup) *protocol.Result {
	if cause := r.interrupted(); cause != nil {
		return cause
	}
	output, input, err := os.Pipe()
	if err != nil {
		return hostError(err, "making a pipe for its output")
	}
	defer output.Close()
	process, err := r.launch(command, input, cgroup)
	_ = input.Close()
	if err != nil {
		return r.failedToStart(command[0], err)
	}
	finishCopying := copyOutput(output, r.print)
	result := r.await(process)
	finishCopying()
	if cause := r.interrupted(); cause != nil && cause.Outcome == model.OutcomeHostError {
		return cause
	} else if cause != nil {
		r.interrupt(cause.Outcome, cause.Reason) // this command has ended, so keep the interrupt for the next
	}
	return result
}

func (r *run) spawn(command []string, output *os.File, cgroup confine.Cgroup) (*os.Process, error) {
	program, err := r.findProgram(command[0])
	if err != nil {
		return nil, err
	}
	system := proc.OwnGroup()
	if account := r.Account; account != nil {
		system.Credential = &syscall.Credential{Uid: account.UID, Gid: account.GID, Groups: account.Groups}
		// Linux lets only a pipe's owner open /dev/stdout. macOS has no such rule, and refuses this.
		_ = output.Chown(int(account.UID), int(account.GID))
	}
	files := []*os.File{r.stdin, output, output}
	return confine.Start(program, command, &os.ProcAttr{Dir: r.Dir, Env: r.Env, Files: files, Sys: system}, cgroup, r.Limits)
}

// findProgram searches the run's own PATH from its own folder, which exec.LookPath cannot.
func (r *run) findProgram(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var path string
	for _, variable := range r.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	failure := exec.ErrNotFound
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(r.Dir, dir)
		}
		program := filepath.Join(dir, name)
		if info, err := os.Stat(program); err == nil && !info.IsDir() {
			if info.Mode()&0o111 != 0 {
				return program, nil
			}
			failure = syscall.EACCES
		}
	}
	return "", failure
}

// failedToStart gives a shell's exit status if the command is at fault, and otherwise a host error.
func (r *run) failedToStart(name string, err error) *protocol.Result {
	commandFaults := []syscall.Errno{
		syscall.EACCES, syscall.ENOEXEC, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG,
		syscall.E2BIG, syscall.ETXTBSY, syscall.EINVAL,
	}
	var errno syscall.Errno
	var result *protocol.Result
	switch {
	case errors.Is(err, exec.ErrNotFound) && strings.Contains(name, " "):
		result = exited(exitNotFound, fmt.Sprintf("command %.200q not found in PATH: give its words apart, or run it with sh -c", name))
	case errors.Is(err, exec.ErrNotFound):
		result = exited(exitNotFound, fmt.Sprintf("command %.200q not found in PATH", name))
	case errors.Is(err, syscall.ENOENT):
		result = exited(exitNotFound, fmt.Sprintf("command %.200q, or its interpreter, not found", name))
	case errors.As(err, &errno) && slices.Contains(commandFaults, errno):
		result = exited(exitCannotRun, fmt.Sprintf("command %.200q cannot be run: %v", name, errno))
	default:
		return hostError(err, "starting its command")
	}
	if err := r.saveProgress(); err != nil {
		return hostError(err, "recording its start")
	}
	r.print([]byte("muster: " + result.Reason + "\n"))
	return result
}

// await waits for the command, and then kills its process group. It signals the group only before reaping its leader,
// so the group's number cannot have been reused.
func (r *run) await(process *os.Process) *protocol.Result {
	group := process.Pid
	leaderExited := make(chan struct{})
	go func() {
		defer close(leaderExited)
		_ = proc.AwaitExit(process) // Wait, below, reports the same failure
	}()
	cause := r.awaitInterrupt(leaderExited)
	if cause != nil {
		r.announce()
		_ = syscall.Kill(-group, syscall.SIGTERM)
		_ = syscall.Kill(-group, syscall.SIGCONT)
		awaitGroup(group, leaderExited, r.KillGrace)
	}
	_ = syscall.Kill(-group, syscall.SIGKILL)
	_ = process.Kill() // in case it has moved to another group
	<-leaderExited
	state, err := process.Wait()
	if err != nil {
		return hostError(err, "waiting for its command")
	}
	if syscall.Kill(-group, 0) == nil {
		awaitGroup(group, leaderExited, killTimeout)
	}
	result := resultOf(state)
	if cause != nil {
		result.Outcome, result.Reason = cause.Outcome, cause.Reason
	}
	return result
}

// awaitInterrupt returns why the command must be ended, or nil if it has ended by itself.
func (r *run) awaitInterrupt(leaderExited <-chan struct{}) *protocol.Result {
	var timedOut <-chan time.Time
	if r.Timeout > 0 {
		timedOut = time.After(r.Timeout)
	}
	announcement := time.AfterFunc(startDelay, r.announce)
	defer announcement.Stop()
	select {
	case <-leaderExited:
		return nil
	case <-timedOut:
		return Ended(model.OutcomeTimedOut, "passed its time limit of "+model.Duration(r.Timeout).String())
	case cause := <-r.interrupts:
		return cause
	}
}

// awaitGroup waits for the whole group: a shell dies of SIGTERM at once, while its children still clean up.
func awaitGroup(group int, leaderExited <-chan struct{}, limit time.Duration) {
	deadline := time.After(limit)
	select {
	case <-leaderExited:
	case <-deadline:
		return
	}
	delays := backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: groupCheckEvery}
	for proc.GroupAlive(group) {
		select {
		case <-time.After(delays.NextBackOff()):
		case <-deadline:
			return
		}
	}
}
