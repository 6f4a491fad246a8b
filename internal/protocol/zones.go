package protocol

import "github.com/musterfleet/muster/model"

// Remap replaces a running attempt's parameters. The agent's polls then show this Version, even if it could enforce
// none of them.
type Remap struct {
	Ref
	Version int          `json:"version"`
	Params  model.Params `json:"params"`
}

// Choose asks a host that picks its own zones to do so. The attempt's Start follows once the server has accepted them.
type Choose struct {
	Ref
	Pin       model.Pin       `json:"pin"`
	Resources model.Resources `json:"resources"`
	Placement model.Placement `json:"placement"`
}

// Taken is a task already on the host, pinned or not, whose resources a choice of zones must leave alone.
type Taken struct {
	Devices map[string]int    `json:"devices,omitempty"`
	Pin     model.Pin         `json:"pin,omitempty"`
	Zones   []model.ZoneShare `json:"zones,omitempty"`
}

// Chosen answers a Choose. It has no zones when none fit, and the server then asks again after that poll.
type Chosen struct {
	Ref
	Zones []model.ZoneShare `json:"zones,omitempty"`
}
