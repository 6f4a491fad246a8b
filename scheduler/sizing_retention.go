package scheduler

import (
	"slices"

	"github.com/musterfleet/muster/model"
)

// Keeper is what keeps an empty host from being retired.
type Keeper int

// Keepers.
const (
	NotKept       Keeper = iota
	KeptByHold           // one of drawdown's rules
	KeptByMinimum        // the pool's min_hosts
	KeptByCap            // the number of hosts that the policy wants
)

// Retention says what the next drawdown does with an empty host.
type Retention struct {
	Keeper Keeper
	Hold   Hold // set for KeptByHold
	// Spare means that the host holds some of the pool's spare slots.
	Spare bool
	// Cap is the cap under which the host was judged.
	Cap      Cap
	MinHosts int
}

// Retention judges an empty host under the cap that Allocate would give Drawdown.
func (z Sizing) Retention(hostID string) Retention {
	p, s := z.p, z.p.s
	r := Retention{MinHosts: s.minHosts(), Cap: Cap{Hosts: s.minHosts(), IdleFor: s.idleTimeout(), KeepNeeded: true}}
	if surplus := z.policy.surplus(p); surplus != nil && (surplus.Hosts < p.census.up || s.Pool.Policy == model.PolicyForecast) {
		r.Cap = *surplus
	}
	review := reviewHosts(p, r.Cap, false)
	aboveMinimum := review.budget(r.MinHosts)
	isHost := func(reviewed reviewedHost) bool { return reviewed.host.ID == hostID }

	if i := slices.IndexFunc(review.spared, isHost); i >= 0 {
		spared := review.spared[i]
		if !spared.hold.Until.IsZero() && !spared.host.Draining && aboveMinimum == 0 {
			r.Keeper = KeptByMinimum // it would stay after its timer had run out
		} else {
			r.Keeper, r.Hold, r.Spare = KeptByHold, spared.hold, spared.need == neededForSpare
		}
		return r
	}
	switch place := slices.IndexFunc(review.retire, isHost); {
	case place >= aboveMinimum:
		r.Keeper = KeptByMinimum
	case place >= review.budget(r.Cap.Hosts):
		r.Keeper = KeptByCap
	}
	return r
}
