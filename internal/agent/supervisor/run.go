package supervisor

import (
	"context"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/confine"
	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// run is a Spec inside the supervisor process.
type run struct {
	Spec
	stdin      *os.File
	records    records
	spool      *spool
	progress   progress
	interrupts chan *protocol.Result
	changed    *mailbox[*run]

	mu     sync.Mutex
	update update
	queued bool // already in changed, so that a flood of output makes one update
}

func newRun(spec Spec, stdin *os.File, changed *mailbox[*run]) *run {
	return &run{
		Spec:       spec,
		stdin:      stdin,
		spool:      newSpool(spec.Folder, spec.MaxOutput),
		interrupts: make(chan *protocol.Result, 1),
		changed:    changed,
		update:     update{Status: Status{Folder: spec.Folder}},
	}
}

func (r *run) runToEnd(self proc.ID) {
	var err error
	if r.records, err = r.Folder.open(); err != nil {
		r.publish(func(n *update) { n.Result = hostError(err, "recording its start") })
		return
	}
	defer r.records.close()
	if err := r.records.claim(self); errors.Is(err, fs.ErrExist) {
		r.publish(func(n *update) { n.Taken = true })
		return
	} else if err != nil {
		r.finish(hostError(err, "recording its start"))
		return
	}
	result := r.steps()
	if err := r.spool.close(); err != nil {
		result = hostError(err, "storing its output")
	}
	// Linux frees a removed folder's space when it is last closed. That can wait for the disk, and would otherwise happen
	// before the result is sent, and with the parent of every work folder locked.
	for _, dir := range r.Scratch {
		if held, err := disk.Open(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW); err == nil {
			defer held.Close()
		}
	}
	r.removeScratch(context.Background())
	r.finish(result)
}

func (r *run) steps() *protocol.Result {
	if len(r.Command) == 0 {
		return exited(0, "")
	}
	if err := r.makeFolders(); err != nil {
		return hostError(err, "making its work folder")
	}
	if len(r.Setup) > 0 {
		if result := r.execute(r.Setup, confine.Cgroup{}); !Succeeded(result) {
			return asSetupFailure(result)
		}
		r.progress.SetUp = true
		if err := r.saveProgress(); err != nil {
			return hostError(err, "recording its set-up")
		}
		r.announce()
	}
	return r.executeInCgroup()
}

func (r *run) makeFolders() error {
	if len(r.Setup) > 0 {
		if err := disk.RemoveTree(r.Dir); err != nil {
			return err
		}
	}
	for _, dir := range []string{r.Dir, r.TempDir} {
		// A group's members share a folder, and may get here together.
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return errors.WithStack(err)
		}
		if r.Account != nil {
			if err := os.Lchown(dir, int(r.Account.UID), int(r.Account.GID)); err != nil {
				return errors.WithStack(err)
			}
		}
	}
	return nil
}

func (s *Spec) removeScratch(ctx context.Context) {
	for _, dir := range s.Scratch {
		if err := disk.RemoveTree(dir); err != nil {
			grip.Warningf(ctx, "work folder %s could not be removed: %v", dir, err)
		}
	}
}

func (r *run) saveProgress() error {
	if r.progress.StartedAt.IsZero() {
		r.progress.StartedAt = time.Now()
	}
	err := r.records.save(entry{Progress: r.progress})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.update.StartedAt, r.update.SetUp = r.progress.StartedAt, r.progress.SetUp
	return err
}

// finish tells the agent even when the disk is full, and keeps trying the disk until the agent has removed the run.
func (r *run) finish(result *protocol.Result) {
	if started := r.progress.StartedAt; !started.IsZero() {
		result.RunTime = max(result.EndedAt.Sub(started), 0) // both were read in this process, so this is monotonic
	}
	err := r.records.save(entry{Result: result})
	r.publish(func(n *update) { n.Output, n.Result = r.spool.size, result })
	for err != nil && !errors.Is(err, fs.ErrNotExist) {
		time.Sleep(time.Second)
		err = r.records.save(entry{Result: result})
	}
}

func (r *run) print(output []byte) {
	before := r.spool.size
	if err := r.spool.write(output); err != nil {
		r.interrupt(model.OutcomeHostError, "storing its output: "+err.Error())
	}
	if r.spool.size > before {
		r.publish(func(n *update) { n.Output = r.spool.size })
	}
}

// interrupt ends the run early. The first cause wins.
func (r *run) interrupt(outcome model.Outcome, reason string) {
	select {
	case r.interrupts <- Ended(outcome, reason):
	default:
	}
}

func (r *run) interrupted() *protocol.Result {
	select {
	case cause := <-r.interrupts:
		return cause
	default:
		return nil
	}
}

func (r *run) publish(change func(*update)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.update)
	if !r.queued {
		r.queued = true
		r.changed.put(r)
	}
}

// announce tells the agent of progress, which otherwise goes with the next output or the result.
func (r *run) announce() { r.publish(func(*update) {}) }

func (r *run) takeUpdate() update {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queued = false
	return r.update
}
