package numa

import (
	"cmp"
	"slices"

	"github.com/musterfleet/muster/model"
)

// Choose picks the zones and cores of a pinned request, without charging them. It returns nil if there are none.
func (l *Ledger) Choose(r *Request) []model.ZoneShare {
	best, _ := l.bestZone(r)
	zones := []*zone{best}
	if best == nil {
		zones = l.severalZones(r)
	}
	var shares []model.ZoneShare
	pinned, amount := l.pinned(), r.Resources.CPUs
	for i, z := range zones {
		share := model.ZoneShare{Zone: z.ID}
		switch {
		case r.Pin == model.PinExclusive:
			share.CPUs, share.Memory, share.Devices = z.CPUs, z.Memory, z.Devices
		case i < len(zones)-1:
			whole := model.CPU(min(z.whole, wholeCPUs(amount))) * model.Core
			if amount -= whole; whole == 0 {
				continue
			}
			l.pickCPUs(&share, z, whole, pinned)
		default:
			l.pickCPUs(&share, z, amount, pinned)
		}
		if r.Pin == model.PinZone {
			share.Memory, share.Devices = r.Resources.Memory, r.Resources.Devices
		}
		shares = append(shares, share)
	}
	return shares
}

// pickCPUs takes whole physical cores while it needs that many threads. The rest comes from cores that are partly
// pinned already, which keeps whole ones free for later tasks.
func (l *Ledger) pickCPUs(share *model.ZoneShare, z *zone, amount model.CPU, pinned map[int]bool) {
	need, rest := wholeCPUs(amount), []core{}
	for _, c := range l.cores(z, pinned) {
		if len(c.free) == c.threads && c.threads <= need {
			share.CPUs, need = append(share.CPUs, c.free...), need-c.threads
		} else {
			rest = append(rest, c)
		}
	}
	slices.SortStableFunc(rest, func(a, b core) int { return cmp.Compare(b.threads-len(b.free), a.threads-len(a.free)) })
	var threads []int
	for _, c := range rest {
		threads = append(threads, c.free...)
	}
	share.CPUs = append(share.CPUs, threads[:min(need, len(threads))]...)
	slices.Sort(share.CPUs)
	if fraction := amount % model.Core; fraction > 0 {
		if s := z.splitFor(fraction); s != nil {
			share.SplitCPU, share.Fraction = s.cpu, fraction
		} else if need < len(threads) {
			share.SplitCPU, share.Fraction = threads[need], fraction
		}
	}
}

// core is a physical core's threads in one zone.
type core struct {
	threads int
	free    []int
}

func (l *Ledger) cores(z *zone, pinned map[int]bool) []core {
	var cores []core
	index := map[int]int{}
	for _, cpu := range l.topology.CPUs {
		if cpu.Zone != z.ID {
			continue
		}
		i, seen := index[cpu.Core]
		if !seen {
			i, index[cpu.Core], cores = len(cores), len(cores), append(cores, core{})
		}
		if cores[i].threads++; !pinned[cpu.ID] {
			cores[i].free = append(cores[i].free, cpu.ID)
		}
	}
	return cores
}

// Allows reports whether shares that a host has chosen give the request what it asks for, and nothing that is taken.
func (l *Ledger) Allows(r *Request, shares []model.ZoneShare) bool {
	pinned, spare := l.pinned(), l.spareCPUs()
	seen := map[int]bool{}
	for i := range shares {
		share, z := &shares[i], l.zone(shares[i].Zone)
		if z == nil || seen[z.ID] || z.exclusive || r.Pin == model.PinExclusive && (z.hasPins || len(share.CPUs) != len(z.CPUs)) {
			return false
		}
		seen[z.ID] = true
		fresh := share.CPUs
		onSplit := slices.ContainsFunc(z.splits, func(s split) bool { return s.cpu == share.SplitCPU && s.free >= share.Fraction })
		if share.Fraction > 0 && !onSplit {
			fresh = append(slices.Clone(fresh), share.SplitCPU)
		}
		for _, cpu := range fresh {
			if pinned[cpu] || !slices.Contains(z.CPUs, cpu) {
				return false
			}
			pinned[cpu], spare = true, spare-1
		}
		if share.Fraction >= model.Core || share.Memory < 0 || !z.available().Holds(model.Resources{Memory: share.Memory, Devices: share.Devices}) {
			return false
		}
	}
	given, wanted := Total(shares), r.Resources
	if r.Pin == model.PinCores {
		wanted = model.Resources{CPUs: wanted.CPUs}
	}
	return spare >= 0 && given.Holds(wanted) && (r.Pin != model.PinZone || len(shares) == 1)
}

// Total adds up a task's shares.
func Total(shares []model.ZoneShare) (total model.Resources) {
	for _, share := range shares {
		total = total.Plus(model.Resources{CPUs: model.CPU(len(share.CPUs))*model.Core + share.Fraction, Memory: share.Memory, Devices: share.Devices})
	}
	return total
}
