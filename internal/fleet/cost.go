package fleet

import (
	"cmp"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// bookHostTime adds a host's time so far to the costs. It comes before every change to its state, work or drain.
func (tx Tx) bookHostTime(h *record.Host) {
	if hadMachine(h) {
		AddUnbookedTime(tx.Costs, h, time.Time{}, tx.Now)
		h.AccountedAt = tx.Now
	}
}

// hadMachine is false until a launch is known to have worked. The time until then is booked once it is.
func hadMachine(h *record.Host) bool { return h.MachineID != "" || !h.JoinedAt.IsZero() }

// AddUnbookedTime adds the part of a host's time from since to to that the stored costs lack. Busy time is split among
// the host's users by their CPUs.
func AddUnbookedTime(costs store.Costs, h *record.Host, since, to time.Time) {
	phase, from := h.Phase(), cmp.Or(h.AccountedAt, h.CreatedAt)
	if from.Before(since) {
		from = since
	}
	if phase == "" || !hadMachine(h) || !from.Before(to) {
		return
	}
	parts, whole := map[string]model.CPU{}, model.CPU(0)
	for i := range h.Work {
		if a := &h.Work[i]; !a.Idle {
			parts[a.User], whole = parts[a.User]+a.Resources.CPUs, whole+a.Resources.CPUs
		}
	}
	if whole == 0 {
		parts, whole = map[string]model.CPU{"": 1}, 1
	}
	for hour := from.Truncate(time.Hour); hour.Before(to); hour = hour.Add(time.Hour) {
		seconds := (min(to.Sub(hour), time.Hour) - max(from.Sub(hour), 0)).Seconds()
		for user, part := range parts {
			share := seconds * float64(part) / float64(whole)
			key := store.CostKey{Hour: hour.UTC(), Pool: h.Pool, Size: h.Size, User: user, Phase: phase}
			costs.Add(key, store.Spent{Seconds: share, Cost: share * h.Price / time.Hour.Seconds()})
		}
	}
}
