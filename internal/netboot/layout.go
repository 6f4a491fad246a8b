package netboot

import (
	"fmt"

	"github.com/musterfleet/muster/internal/protocol"
)

// The archive holds one folder, with these in it.
const (
	Folder    = "muster"
	AgentName = "muster"
	InitName  = "init" // a link to the agent, which knows by this name that it is to run the task beside it
	TaskName  = "task.json"
)

const markerKey = "muster.boot="

// Marker is the kernel argument by which an agent knows that its machine was booted for the attempt.
func Marker(ref protocol.Ref) string { return fmt.Sprintf("%s%s.%d", markerKey, ref.Task, ref.Attempt) }

// ScriptPath is where a machine asks for its script.
func ScriptPath(firmware Firmware, mac, secret string) string {
	return "/boot/" + string(firmware) + "/" + mac + "/" + secret
}

// ArchivePath and FilePath hold an attempt's ticket rather than the machine's secret, because GRUB shows the kernel's
// path to the task, in /proc/cmdline.
func ArchivePath(ticket string) string { return "/boot/load/" + ticket + "/muster.cpio.gz" }

// FilePath is where a machine fetches a file of the boot folder.
func FilePath(ticket, name string) string { return "/boot/load/" + ticket + "/files/" + name }

// Firmware names a script's language.
type Firmware string

// Firmwares.
const (
	IPXE Firmware = "ipxe"
	GRUB Firmware = "grub"
)
