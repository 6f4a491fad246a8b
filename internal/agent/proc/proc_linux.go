package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// Boot returns a word that changes when the machine reboots.
func Boot() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "unknown"
	}
	return strings.TrimSpace(string(id))
}

// Memory returns the machine's memory in bytes.
func Memory() (int64, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return 0, errors.WithStack(err)
	}
	return int64(info.Totalram) * int64(info.Unit), nil
}

// AwaitExit waits for a child to exit and leaves it unreaped, so that its pid and process group stay reserved.
func AwaitExit(child *os.Process) error {
	_ = child.WithHandle(pollUntilExit) // without a pidfd, the call below does the waiting
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_PID, child.Pid, &info, unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return errors.WithStack(err)
		}
	}
}

// pollUntilExit waits in Go's poller, since a blocking call would take a thread for each child.
func pollUntilExit(pidfd uintptr) {
	own, err := unix.FcntlInt(pidfd, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	_ = unix.SetNonblock(own, true) // or else the file is not polled, and Read returns at once
	file := os.NewFile(uintptr(own), "pidfd")
	defer file.Close()
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) (done bool) {
			var info unix.Siginfo
			return unix.Waitid(unix.P_PIDFD, own, &info, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil) != nil || info.Signo != 0
		})
	}
}

// OwnGroup returns the attributes of a child that leads a process group and, where the system allows, dies with
// its parent.
func OwnGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// HideEnvironment keeps the caller's environment and memory from other processes of its user, where the system
// allows.
func HideEnvironment() error { return errors.WithStack(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)) }

// Info is a process's parent, process group and start time.
type Info struct {
	PID, Parent, Group int
	Start              int64
}

// List lists the machine's processes.
func List() ([]Info, error) {
	pids, err := allPIDs()
	all := make([]Info, 0, len(pids))
	for _, pid := range pids {
		if fields, err := statFields(pid); err == nil {
			info := Info{PID: pid}
			// The kernel writes these as numbers.
			info.Parent, _ = strconv.Atoi(fields[parentField])
			info.Group, _ = strconv.Atoi(fields[groupField])
			info.Start, _ = strconv.ParseInt(fields[startField], 10, 64)
			all = append(all, info)
		}
	}
	return all, errors.Wrap(err, "listing processes")
}

// Fields are counted from the end of the command's name, which may hold anything.
const stateField, parentField, groupField, threadsField, startField = 0, 1, 2, 17, 19

func statFields(pid int) ([]string, error) {
	line, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	if len(fields) <= startField {
		return nil, errors.Errorf("/proc/%d/stat is too short", pid)
	}
	return fields, nil
}

func inspect(pid int) (status, error) {
	fields, err := statFields(pid)
	if err != nil {
		return status{}, err
	}
	start, err := strconv.ParseInt(fields[startField], 10, 64)
	// The main thread shows as a zombie while the others still run.
	exited := fields[stateField] == "X" || (fields[stateField] == "Z" && fields[threadsField] == "1")
	return status{start: start, exited: exited}, errors.WithStack(err)
}

func allPIDs() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}
