package mongod

import "syscall"

// Linux shares the CPUs among sessions first. mongod yields so often that, in one session with a busy process such as
// a compiler, it would be starved for seconds at a time.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}
