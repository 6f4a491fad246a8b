package numa

import (
	"github.com/musterfleet/muster/model"
)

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
