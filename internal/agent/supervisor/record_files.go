package supervisor

import (
	"os"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"
)

const (
	ownerFile    = "owner"
	progressFile = "progress.json"
	resultFile   = "result.json"
)

// recordFiles keeps the records of a run that has no journal, because the previous release's agent stored it. They are
// files in its Folder. That agent's supervisor may still be running, and may yet claim the run.
type recordFiles struct {
	folder Folder
	dir    *os.File
}

func openRecordFiles(f Folder) (records, error) {
	dir, err := disk.Open(string(f), os.O_RDONLY)
	return recordFiles{folder: f, dir: dir}, err
}

// claim makes a symbolic link, because that is created atomically with its content.
func (r recordFiles) claim(owner proc.ID) error {
	return errors.WithStack(os.Symlink(owner.String(), r.folder.Path(ownerFile)))
}

func (r recordFiles) save(next entry) error {
	if next.Result != nil {
		return disk.Write(r.folder.Path(resultFile), next.Result)
	}
	return disk.Write(r.folder.Path(progressFile), next.Progress)
}

func (r recordFiles) read() (all entry) {
	// The result is written last, so reading it first means that the rest is complete when it is there.
	if result, err := disk.Read[protocol.Result](r.folder.Path(resultFile)); err == nil {
		all.Result = &result
	}
	all.Progress, _ = disk.Read[progress](r.folder.Path(progressFile))
	all.Owner, _ = os.Readlink(r.folder.Path(ownerFile))
	return all
}

func (r recordFiles) lockable() *os.File { return r.dir }
func (r recordFiles) close()             { _ = r.dir.Close() }
