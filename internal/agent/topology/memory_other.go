//go:build !darwin

package topology

import (
	"os"

	"github.com/musterfleet/muster/model"
)

// machineMemory is this machine's memory, or 0 if the system will not say.
func machineMemory() model.Bytes {
	size, _ := sysfs{os.DirFS("/")}.memory("proc/meminfo")
	return size
}
