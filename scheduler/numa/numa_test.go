package numa_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/numa"
)

func amount(cpus float64, gib int) model.Resources {
	return model.Resources{CPUs: model.CPU(cpus*1000 + 0.5), Memory: model.Bytes(gib) * model.GiB}
}

// machine has equal zones, so many to a socket.
func machine(zones, perSocket, cpus, gib int) *model.Topology {
	topology := numa.Even(amount(float64(zones*cpus), zones*gib), zones)
	for i := range topology.Zones {
		topology.Zones[i].Sockets = []int{i / perSocket}
	}
	return topology
}

// using returns a view of the machine with 1 CPU and 2 GiB used in each of the zones.
func using(topology *model.Topology, zones ...int) *numa.Ledger {
	ledger := numa.New(topology, nil, nil)
	for _, id := range zones {
		ledger.Charge(model.PinZone, amount(1, 2), []model.ZoneShare{{Zone: id, CPUs: topology.Zones[id].CPUs[:1], Memory: 2 * model.GiB}})
	}
	return &ledger
}

func take(t *testing.T, ledger *numa.Ledger, pin model.Pin, resources model.Resources) []model.ZoneShare {
	t.Helper()
	request := &numa.Request{Pin: pin, Resources: resources}
	shares := ledger.Choose(request)
	_, fits := ledger.Fit(request)
	require.Equal(t, fits, shares != nil)
	if fits {
		require.True(t, ledger.Allows(request, shares), "%+v", shares)
		ledger.Charge(pin, resources, shares)
	}
	return shares
}

func zonesOf(shares []model.ZoneShare) (ids []int) {
	for _, share := range shares {
		ids = append(ids, share.Zone)
	}
	return ids
}

func TestWhichHostsFit(t *testing.T) {
	for pin, want := range map[model.Pin][]string{model.PinZone: {"A"}, model.PinExclusive: {"A", "B", "E"}} {
		var fitting []string
		for name, ledger := range map[string]*numa.Ledger{
			"A": using(machine(2, 2, 4, 8)), "B": using(machine(2, 2, 2, 4)),
			"D": using(machine(4, 2, 2, 4), 1, 2), "E": using(machine(4, 2, 2, 4), 2, 3),
		} {
			if take(t, ledger, pin, amount(4, 8)) != nil {
				fitting = append(fitting, name)
			}
		}
		assert.ElementsMatch(t, want, fitting, pin)
	}
}

func TestScores(t *testing.T) {
	for placement, want := range map[model.Placement][2]float64{model.PlacePack: {50, 100}, model.PlaceSpread: {50, 0}, model.PlaceBalanced: {100, 100}} {
		for i, topology := range []*model.Topology{machine(2, 2, 4, 8), machine(2, 2, 2, 4)} {
			score, fits := using(topology).Fit(&numa.Request{Pin: model.PinZone, Resources: amount(2, 4), Placement: placement})
			assert.True(t, fits)
			assert.InDelta(t, want[i], score, 1e-9, placement)
		}
	}
	assert.InDelta(t, 93.75, numa.Score(model.PlaceBalanced, amount(4, 4), amount(4, 8)), 1e-9)
}

func TestAPinWhoseZoneIsUnknownIsChargedToEveryZone(t *testing.T) {
	reserved := record.Assignment{Pin: model.PinExclusive, Resources: amount(2, 4), Assumed: true, Idle: true}
	hideAll := func(*record.Assignment) bool { return true }
	ledger := numa.New(machine(2, 2, 4, 8), []record.Assignment{reserved}, hideAll)
	assert.Nil(t, take(t, &ledger, model.PinExclusive, amount(2, 4)), "no view hides a reservation")

	chosen := using(machine(2, 2, 4, 8))
	assert.Equal(t, []int{0}, zonesOf(take(t, chosen, model.PinExclusive, amount(2, 4))))
	assert.Equal(t, []int{1}, zonesOf(take(t, chosen, model.PinExclusive, amount(2, 4))))
}

func TestFractionsGoToTheFullestSplitCore(t *testing.T) {
	ledger := using(machine(1, 1, 6, 8))
	for cpu, used := range []model.CPU{300, 500, 100} {
		ledger.Charge(model.PinCores, model.Resources{CPUs: used}, []model.ZoneShare{{SplitCPU: cpu, Fraction: used}})
	}
	assert.Equal(t, []model.ZoneShare{{SplitCPU: 1, Fraction: 500}}, take(t, ledger, model.PinCores, amount(0.5, 0)))
	assert.Equal(t, []model.ZoneShare{{SplitCPU: 0, Fraction: 500}}, take(t, ledger, model.PinCores, amount(0.5, 0)))
	assert.Equal(t, []model.ZoneShare{{CPUs: []int{3}, SplitCPU: 2, Fraction: 300}}, take(t, ledger, model.PinCores, amount(1.3, 0)))
	assert.Equal(t, "0.29", numa.Total(take(t, ledger, model.PinCores, amount(0.29, 0))).CPUs.String())
	assert.Equal(t, []int{4, 5}, ledger.Shared())
}

func TestWholePhysicalCoresComeBeforeLoneThreads(t *testing.T) {
	topology := machine(1, 1, 8, 8)
	for i := range topology.CPUs {
		topology.CPUs[i].Core = i % 4
	}
	ledger := using(topology)
	assert.Equal(t, []int{0}, protocol.PinnedCPUs(take(t, ledger, model.PinCores, amount(1, 0))))
	assert.Equal(t, []int{1, 5}, protocol.PinnedCPUs(take(t, ledger, model.PinCores, amount(2, 0))))
	assert.Equal(t, []int{2, 4, 6}, protocol.PinnedCPUs(take(t, ledger, model.PinCores, amount(3, 0))))
}

func TestCoresSpanZonesOnlyWhenTheyMust(t *testing.T) {
	ledger := using(machine(3, 3, 4, 8), 0)
	assert.Equal(t, []int{1}, zonesOf(take(t, ledger, model.PinCores, amount(4, 0))))
	assert.Equal(t, []int{2, 0}, zonesOf(take(t, ledger, model.PinCores, amount(5.5, 0))))
}

func TestUnpinnedTasksKeepACore(t *testing.T) {
	ledger := using(machine(1, 1, 4, 8))
	ledger.Charge(model.PinNone, amount(0.1, 0), nil)
	assert.Nil(t, take(t, ledger, model.PinCores, amount(3.5, 0)))
	assert.Nil(t, take(t, ledger, model.PinExclusive, amount(1, 1)))
	assert.NotNil(t, take(t, ledger, model.PinCores, amount(3, 0)))

	full := using(machine(1, 1, 4, 8))
	take(t, full, model.PinCores, amount(3.5, 0))
	_, fits := full.Fit(&numa.Request{Resources: amount(0.1, 0)})
	assert.False(t, fits)
}

func TestOddZones(t *testing.T) {
	topology := &model.Topology{
		CPUs: []model.Thread{{ID: 0, Zone: 2}, {ID: 1, Core: 1, Socket: 1, Zone: 2}, {ID: 4, Core: 2, Zone: 73}, {ID: 9, Core: 3, Zone: model.NoZone}},
		Zones: []model.Zone{
			{ID: 2, Sockets: []int{0, 1}, CPUs: []int{0, 1}}, {ID: 8, Memory: 16 * model.GiB},
			{ID: 73, Sockets: []int{0}, CPUs: []int{4}, Memory: model.GiB, Devices: map[string]int{"gpu": 1}},
		},
	}
	gpu := amount(0.5, 0)
	gpu.Devices = map[string]int{"gpu": 1}
	ledger := using(topology)
	assert.Nil(t, take(t, ledger, model.PinZone, amount(2, 1)))
	assert.Equal(t, []int{2, 8}, zonesOf(take(t, ledger, model.PinExclusive, amount(2, 8))))
	assert.Equal(t, []int{73}, zonesOf(take(t, ledger, model.PinZone, gpu)))
	assert.Nil(t, take(t, ledger, model.PinZone, gpu))
	assert.Equal(t, []int{9}, protocol.PinnedCPUs(take(t, ledger, model.PinCores, amount(1, 0))))
	assert.Equal(t, 1, topology.Zones[2].Devices["gpu"], "the topology is never changed")
}

func BenchmarkExclusiveOn64Zones(b *testing.B) {
	topology := machine(64, 16, 4, 8)
	for i := range topology.Zones {
		topology.Zones[i].Memory -= model.Bytes(i*37%64) * model.MiB
	}
	ledger := using(topology, 3, 20, 21, 40, 63)
	for b.Loop() {
		require.Len(b, ledger.Choose(&numa.Request{Pin: model.PinExclusive, Resources: amount(100, 255)}), 32)
	}
}
