// Package bootinit is /muster/init in a boot archive: it runs the archive's task, and reboots. As process 1 it first
// makes the machine usable. Started by another init, it leaves that to it.
package bootinit

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent"
	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/logging"
	"github.com/musterfleet/muster/internal/protocol"
)

// cgroupVariable is how process 1, which has mounted the cgroups, hands them to the agent.
const cgroupVariable = "MUSTER_INIT_CGROUP"

// Invoked reports whether this program was started under the name of the archive's link. Arguments cannot tell:
// the kernel passes init every word of its command line that it does not know.
func Invoked() bool { return filepath.Base(os.Args[0]) == protocol.BootInitName }

// Main returns an exit status, unless it reboots.
func Main(ctx context.Context) int {
	err := logging.Setup(os.Stderr, "info", "text")
	if err == nil {
		err = run(ctx)
	}
	if err != nil {
		grip.Error(ctx, err.Error())
		return 1
	}
	return 0
}

func run(ctx context.Context) error {
	isInit := os.Getpid() == 1
	if isInit {
		mountProc()
	}
	executable, err := os.Executable()
	if err != nil {
		return errors.Wrap(err, "finding the agent's own executable: /proc must be mounted")
	}
	dir := filepath.Dir(executable)
	task, err := disk.Read[protocol.BootTask](filepath.Join(dir, protocol.BootTaskName))
	if err != nil {
		return errors.Wrap(err, "reading the task: keep the archive's muster folder together")
	}
	commandLine, _ := os.ReadFile("/proc/cmdline") // if it cannot be read, the machine is not rebooted
	if !bootedFor(string(commandLine), task.Start.Ref) {
		grip.Info(ctx, "this machine was not booted for the task, so it will not be rebooted")
		return agent.RunBooted(ctx, task, dir, "")
	}
	if isInit {
		err = runAsInit(ctx, task, filepath.Join(dir, protocol.BootInitName))
	} else if err = agent.RunBooted(ctx, task, dir, os.Getenv(cgroupVariable)); ctx.Err() != nil {
		return nil //nolint:nilerr // whoever stopped the agent is in charge of the machine
	}
	if err != nil {
		grip.Error(ctx, err.Error())
	}
	grip.Info(ctx, "rebooting for the next task")
	return reboot()
}

// bootedFor reports whether the machine was booted for this attempt, and so may be rebooted after it. Only a boot
// script puts the attempt on the kernel's command line.
func bootedFor(commandLine string, ref protocol.Ref) bool {
	return slices.Contains(strings.Fields(commandLine), protocol.BootMarker(ref))
}
