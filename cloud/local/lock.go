package local

import (
	"context"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// lockFolder keeps other callers, in any process, from a machine. The lock is on the folder itself, so that nothing
// is left once that is removed; whoever waited for it then finds that it is no longer the one at that path.
func lockFolder(ctx context.Context, path string, create bool) (unlock func(), err error) {
	err = until(ctx, "another call on the same host", func() (bool, error) {
		if create {
			if err := os.MkdirAll(path, 0o711); err != nil {
				return false, errors.WithStack(err)
			}
		}
		folder, err := os.Open(path)
		if create && errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, errors.WithStack(err)
		}
		unlock = func() {
			// Closing alone would leave the lock with any child that is between fork and exec.
			_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_UN)
			_ = folder.Close()
		}
		locked, err := tryLock(folder)
		if locked && isAt(folder, path) {
			return true, nil
		}
		unlock()
		return false, err
	})
	return unlock, err
}

func isAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(opened, named)
}

func tryLock(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, errors.Wrapf(err, "locking %s", file.Name())
}

func until(ctx context.Context, what string, done func() (bool, error)) error {
	for ctx.Err() == nil {
		if finished, err := done(); finished || err != nil {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return errors.Wrapf(ctx.Err(), "waiting for %s", what)
}
