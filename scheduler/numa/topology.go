package numa

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/model"
)

// Limits on a topology, well past the largest machines.
const (
	maxCPUs  = 8192
	maxZones = 1024
)

// Check says what is wrong with a topology, if anything. A Ledger relies on its CPUs and zones agreeing.
func Check(topology *model.Topology) string {
	if len(topology.CPUs) > maxCPUs || len(topology.Zones) > maxZones {
		return fmt.Sprintf("it has more than %d CPUs or %d zones", maxCPUs, maxZones)
	}
	unclaimed := map[int]int{}
	for i, cpu := range topology.CPUs {
		if cpu.ID < 0 || i > 0 && cpu.ID <= topology.CPUs[i-1].ID {
			return fmt.Sprintf("CPU %d is out of order", cpu.ID)
		}
		if cpu.Zone != model.NoZone {
			unclaimed[cpu.ID] = cpu.Zone
		}
	}
	for i, z := range topology.Zones {
		if z.ID < 0 || i > 0 && z.ID <= topology.Zones[i-1].ID {
			return fmt.Sprintf("zone %d is out of order", z.ID)
		}
		for _, cpu := range z.CPUs {
			if zone, listed := unclaimed[cpu]; !listed || zone != z.ID {
				return fmt.Sprintf("zone %d lists CPU %d, which is not in it", z.ID, cpu)
			}
			delete(unclaimed, cpu)
		}
	}
	if len(unclaimed) > 0 {
		return fmt.Sprintf("%d CPUs name a zone that does not list them", len(unclaimed))
	}
	return ""
}

// Even returns a machine of that many equal zones in one socket, for a size that no host has described yet.
func Even(size model.Resources, zones int) *model.Topology {
	zones = max(zones, 1)
	topology := &model.Topology{}
	for id := range zones {
		z := model.Zone{ID: id, Sockets: []int{0}, Memory: size.Memory / model.Bytes(zones), Devices: map[string]int{}}
		for range wholeCPUs(size.CPUs) / zones {
			cpu := len(topology.CPUs)
			z.CPUs, topology.CPUs = append(z.CPUs, cpu), append(topology.CPUs, model.Thread{ID: cpu, Core: cpu, Zone: id})
		}
		for kind, n := range size.Devices {
			z.Devices[kind] = n / zones
		}
		topology.Zones = append(topology.Zones, z)
	}
	return topology
}

// CPUList writes ascending CPU ids as Linux does, such as "0-3,8".
func CPUList(cpus []int) string {
	var spans []string
	for first := 0; first < len(cpus); {
		last := first
		for last+1 < len(cpus) && cpus[last+1] == cpus[last]+1 {
			last++
		}
		span := strconv.Itoa(cpus[first])
		if last > first {
			span += "-" + strconv.Itoa(cpus[last])
		}
		spans, first = append(spans, span), last+1
	}
	return strings.Join(spans, ",")
}
