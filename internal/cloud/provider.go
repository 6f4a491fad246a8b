// Package cloud is the interface to the places that machines come from. Providers never see the database.
package cloud

import (
	"context"

	"github.com/musterfleet/muster/model"
)

// Provider starts, lists and ends one pool's machines. Any call may be repeated, also from another process.
type Provider interface {
	// Launch returns a result for each request, in order. A host id that already has a machine gets that machine.
	Launch(ctx context.Context, requests []Request) []Launched
	// Terminate returns a result for each machine, in order. The caller repeats it until the machine is gone.
	Terminate(ctx context.Context, machines []Machine) []Terminated
	// List returns every live machine of this installation and pool, or an error: never a part of them.
	List(ctx context.Context) ([]Machine, error)
}

// Scope is what a provider is built for.
type Scope struct {
	Installation string
	Pool         model.Pool
}

// Request asks for one machine.
type Request struct {
	Host  string // the idempotency key
	Size  model.Size
	Agent Bootstrap
}

// Bootstrap is what a new machine's agent needs in order to join.
type Bootstrap struct {
	URLs       []string       `json:"urls"`
	Credential string         `json:"credential"`
	CA         string         `json:"ca,omitempty"` // PEM certificates to trust beside the system's
	RunAs      string         `json:"run_as,omitempty"`
	Abandon    model.Duration `json:"abandon_after"`
}

// Machine is a provider's machine. In Terminate, ID is empty when the launch's outcome was never learnt, and the
// provider looks for the host id instead.
type Machine struct {
	ID   string
	Host string
	Size string
}

// Launched is the outcome of one Request.
type Launched struct {
	MachineID string
	Err       error // see KindOf
}

// Terminated is the outcome of ending one Machine. With neither field set, it is on its way out.
type Terminated struct {
	Gone bool
	Err  error
}
