package scheduler

import (
	"math"
	"slices"

	"github.com/musterfleet/muster/model"
)

// orderPurpose is what a host is ordered for.
type orderPurpose int

const (
	forTasks orderPurpose = iota
	forSpare
	forMinimum
)

// hostOrder is one host to launch.
type hostOrder struct {
	size    int // in Pool.Sizes
	purpose orderPurpose
}

// batchOutcome says what became of a batch's tasks.
type batchOutcome struct {
	packed   int
	crowded  int // wanted, and no host can be ordered for them now
	deferred int // left by the policy to wait for a busy host
	limited  int // held back by their group's host limit
	unfit    int // no host has room, and none that can be ordered would
}

func (o batchOutcome) ready() int { return o.packed + o.crowded + o.deferred }

// packing is a trial placement of demand on the hosts that a pool has and those that it should order. It fills
// bins first-fit, and since room only shrinks, each shape passes over the bins once however many tasks it has.
type packing struct {
	s      *Snapshot
	census hostCensus
	demand *demand

	bins      []hostBin
	nextFree  []int            // by shape: no bin before this one has room for it
	nextLarge []int            // by shape: no bin before this one would hold it even when empty
	members   map[string][]int // by group: the bins that are in it
	entered   map[string]int   // by group: how many of those this packing added

	market        market
	orders        []hostOrder
	onOrders      [neededForTasks + 1]int // by need: the spare slots and the tasks packed on hosts yet to be ordered
	slotsOnOrders float64

	outcomes   []batchOutcome // by batch
	ready      []*taskShape   // of the tasks that only a lack of room keeps waiting
	spareShort int
	minShort   int
}

func packDemand(s *Snapshot, d *demand) *packing {
	p := newPacking(s, d)
	// Most runs find every host busy and nothing wanted.
	if len(d.batches) == 0 && d.spare == 0 && p.census.up == p.census.busy && p.census.up >= s.minHosts() {
		return p
	}
	p.settle()
	return p.cheaperTogether()
}

func newPacking(s *Snapshot, d *demand) *packing {
	census := takeCensus(s.Hosts)
	return &packing{s: s, census: census, demand: d, market: newMarket(s, census)}
}

// settle repeats the packing with its own orders as supply until it needs no more. The last round is then the one
// that the next run will make, which therefore orders nothing.
func (p *packing) settle() {
	s, d := p.s, p.demand
	anythingToPack := len(d.batches)+d.spare+d.keep > 0
	for ordered := -1; ordered < len(p.orders); {
		ordered = len(p.orders)
		p.reset(readSupply(s, p.orders, anythingToPack))
		p.packTasks()
		p.packSpares()
		p.reachMinimum()
	}
	seen := make([]bool, len(d.shapes))
	for i, batch := range d.batches {
		if p.outcomes[i].ready() > 0 && !seen[batch.shape.index] {
			seen[batch.shape.index] = true
			p.ready = append(p.ready, batch.shape)
		}
	}
}

func (p *packing) reset(bins []hostBin) {
	p.bins, p.slotsOnOrders = bins, 0
	clear(p.onOrders[:])
	p.nextFree, p.nextLarge = make([]int, len(p.demand.shapes)), make([]int, len(p.demand.shapes))
	p.outcomes = make([]batchOutcome, len(p.demand.batches))
	if !slices.ContainsFunc(p.demand.batches, func(b *taskBatch) bool { return b.group != "" }) {
		return
	}
	p.members, p.entered = map[string][]int{}, map[string]int{}
	for i := range bins {
		if bins[i].host < 0 {
			continue
		}
		for _, group := range p.s.Hosts[bins[i].host].Groups {
			if group.LeavingAt.IsZero() {
				p.members[group.ID] = append(p.members[group.ID], i)
			}
		}
	}
}

func (p *packing) packTasks() {
	for i, batch := range p.demand.batches {
		p.packWanted(batch, batch.wanted, &p.outcomes[i])
	}
	// Waiting for a busy host is no use to a task that none would hold.
	for i, batch := range p.demand.batches {
		if batch.wanted == 0 && !p.couldHold(batch.shape) {
			p.packWanted(batch, 1, &p.outcomes[i])
		}
	}
	// The rest get no new host, but dispatch will give them what room is left.
	for i, batch := range p.demand.batches {
		outcome := &p.outcomes[i]
		rest := len(batch.tasks) - outcome.packed - outcome.crowded
		left := p.fill(batch.shape, batch.group, rest, neededForTasks)
		outcome.packed += rest - left
		switch {
		case !batch.shape.orderable:
			outcome.unfit = left
		case p.mayEnter(batch.group) == 0:
			outcome.limited, outcome.crowded = left+outcome.crowded, 0
		default:
			outcome.deferred = left
		}
	}
}

func (p *packing) packWanted(batch *taskBatch, n int, outcome *batchOutcome) {
	left := p.fill(batch.shape, batch.group, n, neededForTasks)
	left = p.order(batch.shape, batch.group, left, forTasks)
	outcome.packed += n - left
	if batch.shape.orderable && p.mayEnter(batch.group) > 0 {
		outcome.crowded += left
	}
}

func (p *packing) packSpares() {
	slot, unordered := p.demand.slot, max(p.demand.keep-p.demand.spare, 0)
	left := p.demand.spare + unordered
	// Spares do not hold a pool above a max_hosts that has been lowered.
	for i := 0; i < min(len(p.bins), p.s.Pool.MaxHosts) && left > 0; i++ {
		left -= p.put(i, slot, left, neededForSpare)
	}
	p.spareShort = p.order(slot, "", max(left-unordered, 0), forSpare)
}

func (p *packing) reachMinimum() {
	p.minShort = max(p.s.minHosts()-p.census.up-len(p.orders), 0)
	for ; p.minShort > 0 && p.market.hosts > 0; p.minShort-- {
		size := p.chooseSize(p.demand.slot, 1, 1)
		if plan := p.planSizes(p.demand.slot, 1, 1); len(plan) == 1 {
			size = plan[0]
		}
		if size < 0 {
			return
		}
		p.addHost(size, forMinimum)
	}
}

// fill puts n tasks in the bins, their group's own first, and returns how many found no room.
func (p *packing) fill(shape *taskShape, group string, n int, need hostNeed) int {
	for _, bin := range p.members[group] {
		if n == 0 {
			break
		}
		n -= p.put(bin, shape, n, need)
	}
	for next := &p.nextFree[shape.index]; n > 0 && *next < len(p.bins); {
		if !p.hasRoom(&p.bins[*next], shape) {
			*next++
			continue
		}
		if p.mayEnter(group) == 0 {
			break
		}
		n -= p.put(*next, shape, n, need)
		p.enter(group, *next)
	}
	return n
}

// order adds hosts for n tasks, and returns how many of the tasks got none.
func (p *packing) order(shape *taskShape, group string, n int, purpose orderPurpose) int {
	add := func(size int) {
		bin := p.addHost(size, purpose)
		if n > 0 {
			n -= p.put(bin, shape, n, purpose.need())
			p.enter(group, bin)
		}
	}
	limit := func() int { return min(p.market.hosts, p.mayEnter(group)) }
	if n == 0 || !shape.orderable || limit() == 0 {
		return n
	}
	for _, size := range p.planSizes(shape, n, limit()) {
		add(size)
	}
	for n > 0 && limit() > 0 {
		size := p.chooseSize(shape, n, limit())
		if size < 0 {
			break
		}
		add(size)
	}
	return n
}

func (o orderPurpose) need() hostNeed {
	if o == forSpare {
		return neededForSpare
	}
	return neededForTasks
}

func (p *packing) addHost(size int, purpose orderPurpose) int {
	p.market.spend(size)
	p.orders = append(p.orders, hostOrder{size, purpose})
	p.bins = append(p.bins, orderedBin(&p.s.Pool, size))
	return len(p.bins) - 1
}

// put packs as many of n tasks as fit in one bin, and returns how many that was.
func (p *packing) put(index int, shape *taskShape, n int, need hostNeed) int {
	bin := &p.bins[index]
	if !p.hasRoom(bin, shape) {
		return 0
	}
	if bin.once {
		n = min(n, 1)
	}
	n = p.chargeZones(bin, shape, shape.countIn(bin.free, n))
	if bin.free = bin.free.Minus(shape.times(n)); bin.once && n > 0 {
		bin.free = model.Resources{}
	}
	bin.need = max(bin.need, need)
	if bin.host < 0 {
		p.onOrders[need] += n
		p.slotsOnOrders += float64(n) * shape.slots
	}
	return n
}

// mayEnter returns how many more hosts the group may spread to.
func (p *packing) mayEnter(group string) int {
	if g := p.s.Groups[group]; group != "" && g.MaxHosts > 0 {
		return max(g.MaxHosts-g.Hosts-p.entered[group], 0)
	}
	return math.MaxInt
}

func (p *packing) enter(group string, bin int) {
	if group != "" {
		p.members[group] = append(p.members[group], bin)
		p.entered[group]++
	}
}

// couldHold reports whether any bin would hold the shape once its tasks have ended.
func (p *packing) couldHold(shape *taskShape) bool {
	next := &p.nextLarge[shape.index]
	for *next < len(p.bins) && !p.wouldHold(&p.bins[*next], shape) {
		*next++
	}
	return *next < len(p.bins)
}

// readyFor returns the shape of a ready task that fits in the room, or nil.
func (p *packing) readyFor(room model.Resources, labels model.Labels) *taskShape {
	for _, shape := range p.ready {
		if shape.fits(room, labels) {
			return shape
		}
	}
	return nil
}
