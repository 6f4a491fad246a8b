package numa

import (
	"slices"

	"github.com/musterfleet/muster/model"
)

// searchSteps bounds the search for each number of zones. When zones are about equal, the search takes one step for
// each. When they differ widely, giving up early at worst takes more zones than needed.
const searchSteps = 2000

// exclusiveZones returns the fewest zones without pins that hold the request. If that many zones of one socket would
// hold it on an empty machine, it returns only zones of one socket, or none so that the task waits.
func (l *Ledger) exclusiveZones(request model.Resources) []*zone {
	unused := l.unused[:0]
	for i := range l.zones {
		if z := &l.zones[i]; !z.hasPins && z.ID != model.NoZone {
			unused = append(unused, z)
		}
	}
	l.unused = unused
	chosen := fewestZones(unused, request, len(unused), l.spareCPUs())
	if len(chosen) <= 1 || inOneSocket(chosen) {
		return chosen
	}
	local := false
	for _, socket := range l.sockets() {
		elsewhere := func(z *zone) bool { return !z.within(socket) }
		if within := fewestZones(slices.DeleteFunc(slices.Clone(unused), elsewhere), request, len(chosen), l.spareCPUs()); within != nil {
			return within
		}
		local = local || fewestZones(slices.DeleteFunc(l.emptyZones(), elsewhere), request, len(chosen), len(l.topology.CPUs)) != nil
	}
	if local {
		return nil
	}
	return chosen
}

// within reports whether all the zone's CPUs are in the socket. A zone without CPUs is in no socket.
func (z *zone) within(socket int) bool { return len(z.Sockets) == 1 && z.Sockets[0] == socket }

func inOneSocket(zones []*zone) bool {
	return len(zones[0].Sockets) > 0 && !slices.ContainsFunc(zones, func(z *zone) bool { return !z.within(zones[0].Sockets[0]) })
}

func (l *Ledger) sockets() (sockets []int) {
	for i := range l.zones {
		for _, socket := range l.zones[i].Sockets {
			if !slices.Contains(sockets, socket) {
				sockets = append(sockets, socket)
			}
		}
	}
	return sockets
}

func (l *Ledger) emptyZones() []*zone {
	empty := New(l.topology, nil, nil).zones
	zones := make([]*zone, len(empty))
	for i := range empty {
		zones[i] = &empty[i]
	}
	return zones
}

// fewestZones returns the smallest set of at most limit zones that holds the request with at most maxCPUs, or nil.
func fewestZones(zones []*zone, request model.Resources, limit, maxCPUs int) []*zone {
	if !sum(zones).Holds(request) {
		return nil
	}
	s := search{zones: zones}
	for _, z := range zones {
		s.maxZoneCPUs, s.maxZoneMemory = max(s.maxZoneCPUs, z.available().CPUs), max(s.maxZoneMemory, z.memory)
	}
	for count := 1; count <= min(limit, len(zones)); count++ {
		if s.steps = searchSteps; s.extend(0, count, request, maxCPUs) {
			return s.chosen
		}
	}
	return nil
}

type search struct {
	zones         []*zone
	maxZoneCPUs   model.CPU
	maxZoneMemory model.Bytes
	chosen        []*zone
	steps         int
}

// extend tries to meet the need with count more zones, from the given one on.
func (s *search) extend(from, count int, need model.Resources, maxCPUs int) bool {
	if count == 0 {
		return model.Resources{}.Holds(need)
	}
	if need.CPUs > s.maxZoneCPUs*model.CPU(count) || need.Memory > s.maxZoneMemory*model.Bytes(count) {
		return false
	}
	for i := from; i+count <= len(s.zones) && s.steps > 0; i++ {
		z := s.zones[i]
		if s.steps--; z.whole > maxCPUs {
			continue
		}
		if s.chosen = append(s.chosen, z); s.extend(i+1, count-1, need.Minus(z.available()), maxCPUs-z.whole) {
			return true
		}
		s.chosen = s.chosen[:len(s.chosen)-1]
	}
	return false
}
