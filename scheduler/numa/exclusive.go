package numa

import (
	"slices"

	"github.com/musterfleet/muster/model"
)

// searchSteps bounds the search for each number of zones. Zones that are about equal need only one step for each,
// and odd ones cost at worst a zone too many.
const searchSteps = 2000

// exclusiveZones returns as few untouched zones as hold the request. If one socket of the machine could do with that
// many, they must be in one socket, even if that means waiting.
func (l *Ledger) exclusiveZones(request model.Resources) []*zone {
	untouched := l.untouched[:0]
	for i := range l.zones {
		if z := &l.zones[i]; !z.touched && z.ID != model.NoZone {
			untouched = append(untouched, z)
		}
	}
	l.untouched = untouched
	chosen := fewest(untouched, request, len(untouched), l.spareCPUs())
	if len(chosen) <= 1 || inOneSocket(chosen) {
		return chosen
	}
	local := false
	for _, socket := range l.sockets() {
		elsewhere := func(z *zone) bool { return !z.within(socket) }
		if within := fewest(slices.DeleteFunc(slices.Clone(untouched), elsewhere), request, len(chosen), l.spareCPUs()); within != nil {
			return within
		}
		local = local || fewest(slices.DeleteFunc(l.emptyZones(), elsewhere), request, len(chosen), len(l.topology.CPUs)) != nil
	}
	if local {
		return nil
	}
	return chosen
}

// within counts a zone without CPUs as in no socket.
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

// fewest returns the smallest set of at most limit zones that holds the request with at most maxCPUs, or nil.
func fewest(zones []*zone, request model.Resources, limit, maxCPUs int) []*zone {
	if !sum(zones).Holds(request) {
		return nil
	}
	s := search{zones: zones}
	for _, z := range zones {
		s.mostCPUs, s.mostMemory = max(s.mostCPUs, z.available().CPUs), max(s.mostMemory, z.memory)
	}
	for count := 1; count <= min(limit, len(zones)); count++ {
		if s.steps = searchSteps; s.extend(0, count, request, maxCPUs) {
			return s.chosen
		}
	}
	return nil
}

type search struct {
	zones      []*zone
	mostCPUs   model.CPU
	mostMemory model.Bytes
	chosen     []*zone
	steps      int
}

// extend tries to meet the need with count more zones, from the given one on.
func (s *search) extend(from, count int, need model.Resources, maxCPUs int) bool {
	if count == 0 {
		return model.Resources{}.Holds(need)
	}
	if need.CPUs > s.mostCPUs*model.CPU(count) || need.Memory > s.mostMemory*model.Bytes(count) {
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
