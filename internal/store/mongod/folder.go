package mongod

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/pkg/errors"
)

// folder is the absolute path of a server's files.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) data() string         { return f.path("db") }
func (f folder) uri() string          { return f.path("uri") }
func (f folder) keyFile() string      { return f.path("keyfile") }
func (f folder) log() string          { return f.path("mongod.log") }
func (f folder) ownerLock() string    { return f.path("owner.lock") }
func (f folder) processLock() string  { return f.path("process.lock") }
func (f folder) initialising() string { return f.path("initialising") }

// lock creates the folder, makes it private and locks out other owners.
func (f folder) lock() (*flock.Flock, error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, errors.Wrap(err, "creating MongoDB's folder")
	}
	if err := os.Chmod(string(f), 0o700); err != nil {
		return nil, errors.Wrap(err, "making MongoDB's folder private")
	}
	lock := flock.New(f.ownerLock())
	locked, err := lock.TryLock()
	if err != nil {
		return nil, errors.Wrap(err, "locking MongoDB's folder")
	}
	if !locked {
		return nil, errors.Errorf("%s is in use by another Muster server: stop that one, or choose another data folder", f)
	}
	return lock, nil
}

// prepareData creates the data folder, and discards what an interrupted first start left: mongod may be unable to open
// that, and nobody has used it. The marker file means "unfinished", not "finished", so that losing it never causes real
// data to be discarded.
func (f folder) prepareData() error {
	_, err := os.Lstat(f.data())
	if !errors.Is(err, fs.ErrNotExist) && !exists(f.initialising()) {
		return nil
	}
	if err := writePrivate(f.initialising(), ""); err != nil {
		return err
	}
	if err := os.RemoveAll(f.data()); err != nil {
		return errors.Wrap(err, "discarding MongoDB's unfinished first start")
	}
	return errors.Wrap(os.Mkdir(f.data(), 0o700), "creating MongoDB's data folder")
}

func (f folder) markInitialised() error {
	if err := os.RemoveAll(f.initialising()); err != nil {
		return errors.Wrap(err, "marking MongoDB as initialised")
	}
	return syncPath(string(f))
}

func (f folder) writeNewKey() (string, error) {
	key := rand.Text()
	return key, writePrivate(f.keyFile(), key)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writePrivate replaces a file atomically and durably. The caller holds the
// folder's lock, so the temporary name is its own.
func writePrivate(path, content string) error {
	temporary := path + ".new"
	if err := os.WriteFile(temporary, []byte(content), 0o600); err != nil {
		return errors.WithStack(err)
	}
	if err := syncPath(temporary); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return errors.WithStack(err)
	}
	return syncPath(filepath.Dir(path))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = file.Close() }()
	return errors.WithStack(file.Sync())
}
