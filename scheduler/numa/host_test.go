package numa_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/numa"
)

func TestAHostChoosesAroundWhatIsTakenAndItsEarlierChoices(t *testing.T) {
	taken := []protocol.Taken{{Pin: model.PinCores, Zones: []model.ZoneShare{{Zone: 0, CPUs: []int{0}}}}, {Pin: model.PinExclusive}}
	var orders []protocol.Choose
	for i, pin := range []model.Pin{model.PinExclusive, model.PinExclusive, model.PinZone} {
		orders = append(orders, protocol.Choose{Ref: protocol.Ref{Attempt: i}, Pin: pin, Resources: amount(1, 1)})
	}
	assert.Equal(t, []protocol.Chosen{
		{Ref: orders[0].Ref, Zones: []model.ZoneShare{{Zone: 1, CPUs: []int{2, 3}, Memory: 4 * model.GiB, Devices: map[string]int{}}}},
		{Ref: orders[1].Ref},
		{Ref: orders[2].Ref, Zones: []model.ZoneShare{{Zone: 0, CPUs: []int{1}, Memory: model.GiB}}},
	}, numa.ChooseOnHost(machine(2, 2, 2, 4), taken, orders))
}
