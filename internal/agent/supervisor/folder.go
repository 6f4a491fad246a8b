package supervisor

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/confine"
	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"
)

// Folder is the private folder of one run, which the agent makes and removes.
type Folder string

const (
	ownerFile    = "owner"
	progressFile = "progress.json"
	outputFile   = "output"
	stopFile     = "stop.json"
	limitsFile   = "limits.json"
	resultFile   = "result.json"
)

// progress is what is recorded of a run before it has a result.
type progress struct {
	StartedAt time.Time      `json:"started_at"`
	Group     int            `json:"process_group"`
	SetUp     bool           `json:"set_up,omitempty"`
	CPUs      string         `json:"cpus,omitempty"` // those that it started on
	Mark      string         `json:"mark,omitempty"`
	Cgroup    confine.Cgroup `json:"cgroup,omitzero"`
}

// Path returns the path of a file in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// claim succeeds only once for a run, so that none starts twice. It makes a symbolic link, because that is created
// atomically with its content.
func (f Folder) claim(owner proc.ID) error {
	return errors.WithStack(os.Symlink(owner.String(), f.Path(ownerFile)))
}

func (f Folder) owner() (owner proc.ID, claimed bool) {
	target, err := os.Readlink(f.Path(ownerFile))
	return proc.Parse(target), err == nil
}

// Claimed reports whether the run is past the point where it could be started.
func (f Folder) Claimed() bool {
	_, claimed := f.owner()
	return claimed
}

// Forbid claims a run from before a reboot, so that it is reported lost and never started.
func (f Folder) Forbid() error {
	if err := f.claim(proc.ID{PID: -1, Boot: "earlier"}); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// progress is zero before the run has started.
func (f Folder) progress() progress {
	saved, _ := disk.Read[progress](f.Path(progressFile))
	return saved
}

func (f Folder) stopReason() (reason string, stopped bool) {
	reason, err := disk.Read[string](f.Path(stopFile))
	return reason, err == nil
}

// Status reads the run's status.
func (f Folder) Status() Status {
	status := Status{Folder: f}
	// The result is written last, so reading it first means that the rest is complete when it is there.
	if result, err := disk.Read[protocol.Result](f.Path(resultFile)); err == nil {
		status.Result = &result
	}
	saved := f.progress()
	status.StartedAt, status.SetUp = saved.StartedAt, saved.SetUp
	if info, err := os.Stat(f.Path(outputFile)); err == nil {
		status.Output = info.Size()
	}
	return status
}

// ReadOutput returns a part of the spool.
func (f Folder) ReadOutput(offset, length int64) ([]byte, error) {
	spooled, err := os.Open(f.Path(outputFile))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer spooled.Close()
	part := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(spooled, offset, length), part); err != nil {
		return nil, errors.Wrapf(err, "reading %s", spooled.Name())
	}
	return part, nil
}
