package supervisor

import (
	"cmp"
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

// lockTimeout keeps a stalled supervisor or agent from holding up the other.
const lockTimeout = time.Second

// lock keeps a change of limits and the start of a command apart: either the command starts with the new limits, or the
// agent finds its process in the run's progress and moves it.
func lock(r records) (unlock func()) {
	fd := int(r.lockable().Fd())
	for began := time.Now(); errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) && time.Since(began) < lockTimeout; {
		time.Sleep(time.Millisecond)
	}
	return func() { _ = unix.Flock(fd, unix.LOCK_UN) }
}

// storedLimits is the content of limitsFile, which replaces the limits in the run's Spec.
type storedLimits struct {
	confine.Limits
	Applied bool `json:"applied,omitempty"` // false if the agent died while applying them
}

// Relimit replaces the limits of runs, whichever supervisor has them. When it returns, their processes have the new
// ones, and so will any that they start. Limits without CPUs leave those as they are. It does what it can for each
// run, and returns a failure if there was one.
func Relimit(changes map[Folder]confine.Limits) (failure error) {
	var running []confine.Task
	revised := map[Folder]confine.Limits{}
	for folder, limits := range changes {
		task, err := folder.storeLimits(limits)
		failure, revised[folder] = cmp.Or(err, failure), task.Limits
		if task.Leader > 0 && task.Supervisor.Alive() {
			running = append(running, task)
		}
	}
	if err := confine.Apply(running); err != nil {
		return err
	}
	for folder, limits := range revised {
		failure = cmp.Or(disk.Write(folder.Path(limitsFile), storedLimits{Limits: limits, Applied: true}), failure)
	}
	return failure
}

func (f Folder) storeLimits(limits confine.Limits) (confine.Task, error) {
	opened, err := f.open()
	if err != nil {
		return confine.Task{Limits: limits}, err
	}
	defer opened.close()
	defer lock(opened)()
	all := opened.read()
	saved := all.Progress
	last, err := disk.Read[storedLimits](f.Path(limitsFile))
	if err != nil {
		last = storedLimits{Limits: confine.Limits{CPUs: saved.CPUs}, Applied: true}
	}
	limits.CPUs = cmp.Or(limits.CPUs, last.CPUs)
	return confine.Task{
		Supervisor: all.owner(), Leader: saved.Group, Mark: saved.Mark, Cgroup: saved.Cgroup, Limits: limits,
		InPlace: last.Applied && last.CPUs == limits.CPUs,
	}, writeInFolder(f, limitsFile, storedLimits{Limits: limits})
}

// launch starts a command within the run's latest limits, and records it.
func (r *run) launch(command []string, output *os.File, cgroup confine.Cgroup) (*os.Process, error) {
	defer lock(r.records)()
	if changed, err := disk.Read[storedLimits](r.Folder.Path(limitsFile)); err == nil {
		r.Limits = changed.Limits
	}
	began := time.Now() // the command may be well under way when spawn returns
	process, err := r.spawn(command, output, cgroup)
	if err != nil {
		return nil, err
	}
	r.progress.StartedAt = cmp.Or(r.progress.StartedAt, began)
	r.progress.Group, r.progress.Mark, r.progress.Cgroup, r.progress.CPUs = process.Pid, r.Mark, cgroup, r.Limits.CPUs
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
		ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
		defer cancel()
		grip.Warning(ctx, r.Cgroup.Remove(ctx))
	}
	return result
}
