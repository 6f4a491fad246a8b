package topology

import (
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/model"
)

// machineMemory is this machine's memory, or 0 if the system will not say.
func machineMemory() model.Bytes {
	size, _ := unix.SysctlUint64("hw.memsize")
	return model.Bytes(size)
}
