package server

import (
	"os"
	"runtime/debug"
	"syscall"

	"github.com/pkg/errors"
)

// Go's default lets the heap double between collections, and most of a large server's heap is open connections. A
// percentage suits any size of fleet, where a default memory limit would make one that outgrew it collect without rest.
const gcPercent = 50

func setGCPercent() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// maxConnections leaves a quarter of the open-file limit for the database, the clouds, plug-ins and boot files.
func maxConnections() (int, error) {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return 0, errors.Wrap(err, "reading the limit on open files")
	}
	return int(min(files.Cur, 1<<20)) * 3 / 4, nil // the limit may be "unlimited"
}
