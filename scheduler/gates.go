package scheduler

import "github.com/musterfleet/muster/internal/record"

// StartGates returns, for each of a host's attempts that has not started, the gates that the host's record keeps
// closed. The task's own record may hold more.
func StartGates(h *record.Host, unstarted []record.Assignment) [][]record.Gate {
	room, yielding, specific := h.Capacity, false, false
	for i := range h.Work {
		a := &h.Work[i]
		room, yielding = room.Minus(a.Resources), yielding || a.Yielding()
		// Pins and plug-ins assign specific cores and devices, so having enough in total does not prove them free.
		specific = specific || a.Pin.Pinned() || len(a.Runtime.Sections) > 0
	}
	for i := range unstarted {
		room = room.Plus(unstarted[i].Resources)
	}
	gates := make([][]record.Gate, len(unstarted))
	for i := range unstarted {
		a := &unstarted[i]
		if a.Stop != "" || a.Unrecorded {
			continue // it will never be started, so it needs no room
		}
		if yielding && (specific || !room.Holds(a.Resources)) {
			gates[i] = append(gates[i], record.GatePreemption)
		}
		room = room.Minus(a.Resources)
		switch {
		case a.Runtime.Version > 0:
		case a.Pin.Pinned() && len(a.Zones) == 0:
			gates[i] = append(gates[i], record.GateZones)
		default:
			gates[i] = append(gates[i], record.GateParameters)
		}
	}
	return gates
}
