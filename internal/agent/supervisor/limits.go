package supervisor

import (
	"context"
	"os"
	"time"

	"github.com/mongodb/grip"
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/internal/agent/confine"
	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// lockPatience keeps a stalled supervisor or agent from holding up the other.
const lockPatience = time.Second

// lock orders a change of limits and the start of a command: either the command starts with the new limits, or the
// agent finds it in the run's progress.
func (f Folder) lock() (unlock func()) {
	dir, err := unix.Open(string(f), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {} // whatever is done in the folder next reports this
	}
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err := unix.Flock(dir, unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
	}
	return func() {
		_ = unix.Flock(dir, unix.LOCK_UN) // a child that is being started may have a copy of the descriptor
		_ = unix.Close(dir)
	}
}

// Relimit replaces the limits of runs, whichever supervisor has them. When it returns, their processes have the new
// ones, and so will any that they start. It does what it can for each, and returns a failure if there was one.
func Relimit(changes map[Folder]confine.Limits) (failure error) {
	var running []confine.Task
	for folder, limits := range changes {
		unlock := folder.lock()
		if err := disk.Write(folder.Path(limitsFile), limits); err != nil {
			failure = err
		}
		made := folder.progress()
		unlock()
		if owner, _ := folder.owner(); made.Group > 0 && owner.Alive() {
			running = append(running, confine.Task{Supervisor: owner, Leader: made.Group, Mark: made.Mark, Cgroup: made.Cgroup, Limits: limits})
		}
	}
	if err := confine.Apply(running); err != nil {
		return err
	}
	return failure
}

// launch starts a command within the run's latest limits, and records it.
func (r *run) launch(command []string, output *os.File, cgroup confine.Cgroup) (*os.Process, error) {
	defer r.Folder.lock()()
	if changed, err := disk.Read[confine.Limits](r.Folder.Path(limitsFile)); err == nil {
		r.Limits = changed
	}
	process, err := r.spawn(command, output, cgroup)
	if err != nil {
		return nil, err
	}
	r.progress.Group, r.progress.Mark, r.progress.Cgroup = process.Pid, r.Mark, cgroup
	if err := r.saveProgress(); err != nil {
		r.interrupt(model.OutcomeHostError, "recording its start: "+err.Error())
	}
	return process, nil
}

// executeInCgroup runs the command, and leaves nothing of it, not even what has left its process group.
func (r *run) executeInCgroup() *protocol.Result {
	result := r.execute(r.Command, r.Cgroup)
	if result.Outcome == model.OutcomeExited && !Succeeded(result) {
		if reason := r.Cgroup.MemoryKill(); reason != "" {
			result.Outcome, result.Reason = model.OutcomeOutOfMemory, reason
		}
	}
	if r.Cgroup.Path != "" {
		ctx, cancel := context.WithTimeout(context.Background(), killedLimit)
		defer cancel()
		grip.Warning(ctx, r.Cgroup.Remove(ctx))
	}
	return result
}
