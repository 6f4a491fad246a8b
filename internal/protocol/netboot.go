package protocol

import (
	"fmt"

	"github.com/musterfleet/muster/model"
)

// BootTask is the file that a network-booted agent finds in its archive. That agent does not join: it polls and
// reports with Credential, which is refused with 401 or 410 once the attempt has ended.
type BootTask struct {
	URL        string `json:"url"`
	CA         string `json:"ca,omitempty"`
	Credential string `json:"credential"`
	Host       string `json:"host"`
	MAC        string `json:"mac"`
	// BootTimeout is how long the agent may try to report the start.
	BootTimeout model.Duration `json:"boot_timeout"`
	Start       Start          `json:"start"`
}

// The archive that a network-booted machine loads holds one folder, with these in it.
const (
	BootFolder    = "muster"
	BootAgentName = "muster"
	BootInitName  = "init" // a link to the agent, which knows by this name that it is to run the task beside it
	BootTaskName  = "task.json"
)

// BootMarkerKey starts a BootMarker.
const BootMarkerKey = "muster.boot="

// BootMarker is the kernel argument by which an agent knows that its machine was booted for the attempt.
func BootMarker(ref Ref) string { return fmt.Sprintf("%s%s.%d", BootMarkerKey, ref.Task, ref.Attempt) }
