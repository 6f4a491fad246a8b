package numa

import (
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// ChooseOnHost is the zone chooser of an agent started with --zone-choice host. It answers the orders one after
// another, each around what is taken and the answers before it. An order that does not fit gets no zones.
func ChooseOnHost(offered *model.Topology, taken []protocol.Taken, orders []protocol.Choose) (chosen []protocol.Chosen) {
	free := New(offered, nil, nil)
	for _, task := range taken {
		// A pin without zones is itself waiting for a choice, so it holds nothing yet.
		if !task.Pin.Pinned() || len(task.Zones) > 0 {
			free.Charge(task.Pin, model.Resources{Devices: task.Devices}, task.Zones)
		}
	}
	for _, order := range orders {
		zones := free.Choose(&Request{Pin: order.Pin, Resources: order.Resources, Placement: order.Placement})
		if len(zones) > 0 {
			free.Charge(order.Pin, order.Resources, zones)
		}
		chosen = append(chosen, protocol.Chosen{Ref: order.Ref, Zones: zones})
	}
	return chosen
}
