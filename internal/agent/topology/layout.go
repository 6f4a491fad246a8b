package topology

import (
	"slices"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// ZonesAndStrays returns a machine's zones and, if some CPUs are in none, a model.NoZone that holds those.
func ZonesAndStrays(machine model.Topology) []model.Zone {
	strays := model.Zone{ID: model.NoZone}
	for _, cpu := range machine.CPUs {
		if cpu.Zone == model.NoZone {
			strays.CPUs, strays.Sockets = append(strays.CPUs, cpu.ID), append(strays.Sockets, cpu.Socket)
		}
	}
	if len(strays.CPUs) == 0 {
		return machine.Zones
	}
	strays.Sockets = slices.Compact(slices.Sorted(slices.Values(strays.Sockets)))
	return append(slices.Clone(machine.Zones), strays)
}

// CoresOf returns a zone's CPUs by core.
func CoresOf(machine model.Topology, zone int) map[int][]int {
	cores := map[int][]int{}
	for _, cpu := range machine.CPUs {
		if cpu.Zone == zone {
			cores[cpu.Core] = append(cores[cpu.Core], cpu.ID)
		}
	}
	return cores
}

// PinnedCPUs is [protocol.PinnedCPUs].
func PinnedCPUs(shares []model.ZoneShare) []int { return protocol.PinnedCPUs(shares) }
