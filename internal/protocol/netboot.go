package protocol

import "github.com/musterfleet/muster/model"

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
