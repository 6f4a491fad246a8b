package protocol

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

// The most CPUs and NUMA zones that Linux can be built for.
const (
	MaxCPUs  = 8192
	MaxZones = 1024
)

// CheckTopology fails unless the CPUs and zones are in order, and agree on which CPU is in which zone. Placement
// relies on that, so a server refuses any other report.
func CheckTopology(topology *model.Topology) error {
	if len(topology.CPUs) > MaxCPUs || len(topology.Zones) > MaxZones {
		return errors.Errorf("it has more than %d CPUs or %d zones", MaxCPUs, MaxZones)
	}
	unclaimed := map[int]int{}
	for i, cpu := range topology.CPUs {
		if cpu.ID < 0 || i > 0 && cpu.ID <= topology.CPUs[i-1].ID {
			return errors.Errorf("CPU %d is out of order", cpu.ID)
		}
		if cpu.Zone != model.NoZone {
			unclaimed[cpu.ID] = cpu.Zone
		}
	}
	for i, z := range topology.Zones {
		if z.ID < 0 || i > 0 && z.ID <= topology.Zones[i-1].ID {
			return errors.Errorf("zone %d is out of order", z.ID)
		}
		for _, cpu := range z.CPUs {
			if zone, listed := unclaimed[cpu]; !listed || zone != z.ID {
				return errors.Errorf("zone %d lists CPU %d, which is not in it", z.ID, cpu)
			}
			delete(unclaimed, cpu)
		}
	}
	if len(unclaimed) > 0 {
		return errors.Errorf("%d CPUs name a zone that does not list them", len(unclaimed))
	}
	return nil
}

// PinnedCPUs lists, in order, the CPUs that a pinned task may run on: those it has whole, and those it has a fraction of.
func PinnedCPUs(shares []model.ZoneShare) []int {
	var cpus []int
	for _, share := range shares {
		if cpus = append(cpus, share.CPUs...); share.Fraction > 0 {
			cpus = append(cpus, share.SplitCPU)
		}
	}
	slices.Sort(cpus)
	return cpus
}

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
