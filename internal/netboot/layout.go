package netboot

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
