package record

import "github.com/musterfleet/muster/model"

// Trouble is what keeps a pool from launching the hosts that it wants.
type Trouble struct {
	model.Trouble `bson:",inline"`
	// FallingBack is set from a refused launch until one that is not. Meanwhile every size is tried before any is
	// tried again.
	FallingBack bool `bson:"falling_back,omitempty"`
}
