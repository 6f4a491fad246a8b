package supervisor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"
)

const journalSuffix = ".journal"

// records keeps the owner, progress and result of one run.
type records interface {
	// claim succeeds only once for a run, so that none starts twice. After that it fails with fs.ErrExist.
	claim(owner proc.ID) error
	// save stores an entry's progress or result. It fails with fs.ErrNotExist once the run has been removed.
	save(entry) error
	// read returns the first owner, and the latest progress and result.
	read() entry
	// lockable is the file whose flock stands for the run.
	lockable() *os.File
	close()
}

// entry is a line of a journal.
type entry struct {
	Owner    string           `json:"owner,omitempty"`
	Progress progress         `json:"progress,omitzero"`
	Result   *protocol.Result `json:"result,omitempty"`
}

// journal is a file of JSON lines beside a run's Folder: the agent's order, and then entries, which are only ever
// appended. Making a file costs far more than adding to one, and a silent run needs no other.
//
// An entry begins with its line break, so that one cut short by a full disk spoils no later one.
type journal struct{ file *os.File }

func (f Folder) journalPath() string { return string(f) + journalSuffix }

// Create stores a new run, with the order that a later agent will need.
func Create[T any](f Folder, order T) error { return disk.Create(f.journalPath(), order) }

// ReadOrder returns the order last given to Create or ReplaceOrder.
func ReadOrder[T any](f Folder) (T, error) {
	order, err := disk.Read[T](f.Path(orderFile))
	if err == nil {
		return order, nil
	}
	content, err := os.ReadFile(f.journalPath())
	if err != nil {
		return order, errors.WithStack(err)
	}
	line, _, _ := bytes.Cut(content, []byte("\n"))
	err = json.Unmarshal(line, &order)
	return order, errors.Wrapf(err, "reading %s", f.journalPath())
}

// ReplaceOrder keeps the new order in the folder, so that a journal stays short however often that happens.
func ReplaceOrder[T any](f Folder, order T) error { return writeInFolder(f, orderFile, order) }

// List returns the runs that are stored in a folder.
func List(dir string) ([]Folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.WithStack(err)
	}
	folders := make([]Folder, len(entries))
	for i, found := range entries {
		folders[i] = Folder(filepath.Join(dir, strings.TrimSuffix(found.Name(), journalSuffix)))
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

func (f Folder) open() (records, error) {
	file, err := disk.Open(f.journalPath(), os.O_RDWR|os.O_APPEND)
	if errors.Is(err, fs.ErrNotExist) {
		return openRecordFiles(f)
	}
	return journal{file}, err
}

// claim relies on appends being atomic: of two claims at once, both read the same first owner.
func (j journal) claim(owner proc.ID) error {
	if j.read().Owner != "" {
		return errors.WithStack(fs.ErrExist)
	}
	if err := j.append(entry{Owner: owner.String()}); err != nil {
		return err
	}
	switch j.read().Owner {
	case owner.String():
		return nil
	case "":
		return errors.Errorf("%s cannot be read", j.file.Name())
	default:
		return errors.WithStack(fs.ErrExist)
	}
}

func (j journal) save(next entry) error {
	err := j.append(next)
	if err != nil {
		if _, missing := os.Lstat(j.file.Name()); missing != nil {
			return errors.WithStack(missing)
		}
	}
	return err
}

func (j journal) append(next entry) error {
	line, err := json.Marshal(next)
	if err != nil {
		return errors.WithStack(err)
	}
	// One write, since the rest of a short one could land after another process's entry.
	n, err := unix.Write(int(j.file.Fd()), append([]byte("\n"), line...))
	if err == nil && n <= len(line) {
		err = unix.ENOSPC
	}
	return errors.Wrapf(err, "writing %s", j.file.Name())
}

func (j journal) read() (all entry) {
	content, _ := io.ReadAll(io.NewSectionReader(j.file, 0, math.MaxInt64)) // what could be read still counts
	_, entries, _ := bytes.Cut(content, []byte("\n"))
	for line := range bytes.Lines(entries) {
		var next entry
		if json.Unmarshal(line, &next) == nil {
			all = entry{Owner: cmp.Or(all.Owner, next.Owner), Progress: cmp.Or(next.Progress, all.Progress), Result: cmp.Or(next.Result, all.Result)}
		}
	}
	return all
}

func (j journal) lockable() *os.File { return j.file }
func (j journal) close()             { _ = j.file.Close() }
