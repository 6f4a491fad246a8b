package server

import (
	"os"
	"runtime/debug"
	"syscall"

	"github.com/pkg/errors"
)

// gcPercent keeps a server with 10,000 agents within 600 MiB. A default memory limit would do that too, but a larger
// fleet would then spend its CPU on collecting garbage.
const gcPercent = 30

// ballast counts as heap but is never touched, so it takes no memory. A small server then collects garbage every
// 50 MiB, where it would do so every 3 MiB and spend a quarter of its CPU on that.
var ballast []byte //nolint:unused // it only has to stay reachable

func setGCPercent() {
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(gcPercent)
	if os.Getenv("GOMEMLIMIT") == "" { // the ballast would count against it
		ballast = make([]byte, 160<<20)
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
