//go:build !linux

package confine

import (
	"os"
	"syscall"

	"github.com/pkg/errors"
)

// AllowedCPUs gives none, since there is no affinity here.
func AllowedCPUs() []int { return nil }

// AllowedZones gives none, since there are no memory policies here.
func AllowedZones() []int { return nil }

// Delegated finds no cgroup.
func Delegated() string { return "" }

// Manage fails.
func Manage(string) (Cgroup, error) { return Cgroup{}, errors.New("only Linux has cgroups") }

func startWithLimits(program string, args []string, attr *os.ProcAttr, _ Limits) (*os.Process, error) {
	process, err := os.StartProcess(program, args, attr)
	return process, errors.WithStack(err)
}

func startInside(*syscall.SysProcAttr, *os.File) {}
func fixInheritedAffinity(int, string)           {}
func moveTrees([]Task) error                     { return nil }
