package numa

import (
	"cmp"
	"slices"

	"github.com/musterfleet/muster/model"
)

// Score rates, from 0 to 100, a request that fits in what is available.
func Score(placement model.Placement, request, available model.Resources) float64 {
	cpu := min(float64(request.CPUs)/float64(max(available.CPUs, 1)), 1)
	memory := min(float64(request.Memory)/float64(max(available.Memory, 1)), 1)
	switch mean := (cpu + memory) / 2; placement {
	case model.PlaceSpread:
		return 100 * (1 - mean)
	case model.PlaceBalanced:
		return 100 * (1 - (cpu-mean)*(cpu-mean))
	default:
		return 100 * mean
	}
}

// Fit reports whether the request fits and, for a pin, scores it on the zones that it would get.
func (l *Ledger) Fit(r *Request) (score float64, fits bool) {
	score, _, fits = l.FitSpanning(r)
	return score, fits
}

// FitSpanning is like Fit. If the request needs several zones, or is exclusive, it also returns all that is free in
// those zones, which is what an exclusive request takes.
func (l *Ledger) FitSpanning(r *Request) (score float64, spanned model.Resources, fits bool) {
	if !r.Pin.Pinned() {
		return 0, spanned, l.shared > 0
	}
	if z, score := l.bestZone(r); z != nil {
		return score, spanned, true
	}
	zones := l.severalZones(r)
	spanned = sum(zones)
	return Score(r.Placement, r.Resources, spanned), spanned, len(zones) > 0
}

// spareCPUs is how many more CPUs may be pinned. One CPU stays unpinned while there are unpinned tasks.
func (l *Ledger) spareCPUs() int { return l.shared - min(l.unpinned, 1) }

// bestZone returns the single zone in which the request scores best. It returns nil if none fits, or the request is
// exclusive.
func (l *Ledger) bestZone(r *Request) (best *zone, bestScore float64) {
	if r.Pin == model.PinExclusive {
		return nil, 0
	}
	for i := range l.zones {
		z := &l.zones[i]
		if z.exclusive || z.newCPUs(r.Resources.CPUs) > min(z.whole, l.spareCPUs()) {
			continue
		}
		available := z.available()
		if r.Pin == model.PinZone && (z.ID == model.NoZone || !available.Holds(r.Resources)) {
			continue
		}
		if score := Score(r.Placement, r.Resources, available); best == nil || score > bestScore {
			best, bestScore = z, score
		}
	}
	return best, bestScore
}

// newCPUs is how many wholly free CPUs an amount would take in this zone.
func (z *zone) newCPUs(amount model.CPU) int {
	if fraction := amount % model.Core; fraction > 0 && z.splitFor(fraction) == nil {
		return wholeCPUs(amount) + 1
	}
	return wholeCPUs(amount)
}

// splitFor returns the fullest CPU that is already split and has room for the fraction, or nil.
func (z *zone) splitFor(fraction model.CPU) (fullest *split) {
	for i := range z.splits {
		s := &z.splits[i]
		if !z.hasUnplacedPin && s.free >= fraction && (fullest == nil || cmp.Or(cmp.Compare(s.free, fullest.free), cmp.Compare(s.cpu, fullest.cpu)) < 0) {
			fullest = s
		}
	}
	return fullest
}

// severalZones returns the zones of a request that no one zone serves, or nothing if it does not fit.
func (l *Ledger) severalZones(r *Request) []*zone {
	switch r.Pin {
	case model.PinExclusive:
		return l.exclusiveZones(r.Resources)
	case model.PinCores:
		return l.spanningZones(r.Resources.CPUs)
	default:
		return nil
	}
}

// spanningZones takes the zones with most free CPUs first, so as to span as few as it can.
func (l *Ledger) spanningZones(amount model.CPU) []*zone {
	if wholeCPUs(amount) > l.spareCPUs() {
		return nil
	}
	var zones []*zone
	for i := range l.zones {
		if z := &l.zones[i]; !z.exclusive && z.whole >= 0 {
			zones = append(zones, z)
		}
	}
	slices.SortStableFunc(zones, func(a, b *zone) int { return b.whole - a.whole })
	spare := l.spareCPUs()
	for i, z := range zones {
		if need := z.newCPUs(amount); need <= min(z.whole, spare) {
			return zones[:i+1]
		}
		whole := min(z.whole, wholeCPUs(amount))
		amount, spare = amount-model.CPU(whole)*model.Core, spare-whole
	}
	return nil
}

func sum(zones []*zone) (total model.Resources) {
	for _, z := range zones {
		total = total.Plus(z.available())
	}
	return total
}
