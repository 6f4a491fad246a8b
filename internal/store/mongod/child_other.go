//go:build !linux

package mongod

import "syscall"

// Without a parent-death signal, a mongod whose owner was killed runs until the next Start.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}
