package scheduler

import (
	"math"
	"slices"

	"github.com/musterfleet/muster/model"
)

// Outlook is the room that the forecast wants for work that has not arrived.
type Outlook struct {
	// Keep is the free slots worth keeping, and Launch the slots, running work included, worth having even if they
	// must be launched. Launch is 0 when nothing is worth launching ahead.
	Keep, Launch int
	// Chance, Saves and Costs are for the first host that is not worth keeping: how likely it is to be wanted within
	// Horizon seconds, and the host-seconds that it would save and cost.
	Chance, Horizon, Saves, Costs float64
}

const (
	// A host launched ahead saves waiting only for what arrives after it has booted, and a forecast that says launch
	// errs more often high than low. So its saving counts for this much.
	aheadDiscount = 0.6
	maxSpareHosts = 256
)

// slotsPerHost is the step in which the pool's capacity changes: its smallest size.
func slotsPerHost(pool *model.Pool) float64 {
	if len(pool.Sizes) == 0 || pool.SingleUse {
		return 1
	}
	smallest := slices.MinFunc(pool.Sizes, func(a, b model.Size) int { return a.Count(pool.Slot) - b.Count(pool.Slot) })
	return float64(max(smallest.Count(pool.Slot), 1))
}

// foresee weighs one spare host after another. Each costs the time that it stands idle. If it is wanted it saves a
// launch, and a boot's wait for each task that would have waited on it.
func (m *Memory) foresee(s *Snapshot, now *Situation, seen sighting) (o Outlook) {
	if !m.warm() {
		return o
	}
	boot, step := m.boot().Seconds(), slotsPerHost(&s.Pool)
	free := max(seen.freeOnBusy-(now.Level-seen.running), 0)
	const far = len(riseHorizons) - 1
	wanted := make([]float64, 0, 32)
	ahead, largest := 0, math.Round(m.Model.Largest)
	o.Horizon, o.Costs = riseHorizons[far]*boot, riseHorizons[far]*boot
	for host := range maxSpareHosts {
		first := free + float64(host)*step + 1
		if first > largest {
			break
		}
		chance, waits := m.hostValue(now, first, min(step, largest-first+1))
		wanted = append(wanted, chance[far])
		var costs, saves float64
		worthKeeping := false
		for i, boots := range riseHorizons {
			from, already := 0.0, 0.0
			if i > 0 {
				from, already = riseHorizons[i-1], chance[i-1]
			}
			costs += (1 - (already+chance[i])/2) * (boots - from) * boot
			saves = (waits[i]*s.Pool.WaitPrice + chance[i]) * boot
			worthKeeping = worthKeeping || saves > costs
		}
		if waitSaved := waits[far] * s.Pool.WaitPrice * boot; ahead == host && aheadDiscount*waitSaved > costs {
			ahead++
			o.Launch = int(math.Ceil(now.Level + first + step - 1))
		} else if ahead > 0 {
			// Spares that get used are replaced, so this one saves a launch well before it is wanted itself.
			worthKeeping = worthKeeping || waitSaved+wanted[host-ahead]*boot > costs
		}
		if o.Chance, o.Saves, o.Costs = chance[far], saves, costs; !worthKeeping && ahead <= host {
			break
		}
		o.Keep, o.Chance, o.Saves = int(first+step-1), 0, 0
	}
	o.Keep = max(o.Keep, m.periodicSlots(s.Now, aheadDiscount*boot*(1+s.Pool.WaitPrice), seen.running))
	return o
}

// hostValue returns, for each horizon, the chance that a host's first slot is wanted, and the boots' worth of waiting
// that all its slots would save.
func (m *Memory) hostValue(now *Situation, first, slots float64) (chance, waits [len(riseHorizons)]float64) {
	// The chance falls smoothly, so a large host's later slots are taken in ever larger strides.
	for k, stride := 0.0, 1.0; k < slots; k, stride = k+stride, math.Ceil(stride*1.5) {
		p, waiters := m.Model.predict(now, first+k)
		if k == 0 {
			chance = p
		}
		for i := range waits {
			waits[i] += p[i] * waiters * min(stride, slots-k)
		}
	}
	return chance, waits
}
