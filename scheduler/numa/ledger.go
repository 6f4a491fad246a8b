// Package numa places pinned tasks on one host's zones and cores. Like the scheduler it has no clock and no I/O, so an
// agent that chooses its own zones can be given ChooseOnHost.
//
// Whether a request fits is decided from counts for each zone, which is cheap enough to ask of every host. Only
// Choose looks at single CPUs. The topology is never copied or modified.
//
// Its API is not promised between releases.
package numa

import (
	"slices"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// Request is what a task asks of a host's zones.
type Request struct {
	Pin       model.Pin
	Resources model.Resources
	Placement model.Placement
}

// Ledger tracks the free CPUs, memory and devices in each of a host's zones.
type Ledger struct {
	topology *model.Topology
	zones    []zone
	shared   int // CPUs with nothing pinned
	unpinned int // tasks that run on them
	pins     [][]model.ZoneShare

	unused []*zone // reused by each search
}

type zone struct {
	*model.Zone
	whole          int // CPUs with nothing pinned
	splits         []split
	memory         model.Bytes
	devices        map[string]int // shared with the topology until some are charged
	hasPins        bool
	exclusive      bool
	hasUnplacedPin bool // a pin whose zone is not known yet may use up any of its split CPUs
}

// split is a CPU of which fractions are pinned.
type split struct {
	cpu  int
	free model.CPU
}

// New returns the ledger of a host with this work on it. It leaves out the assignments for which hide is true, unless
// they are reservations.
func New(topology *model.Topology, work []record.Assignment, hide func(*record.Assignment) bool) (l Ledger) {
	l.Reset(topology, work, hide)
	return l
}

// Reset is like New but reuses the ledger's memory, for looking at many hosts in turn.
func (l *Ledger) Reset(topology *model.Topology, work []record.Assignment, hide func(*record.Assignment) bool) {
	l.topology, l.shared, l.unpinned, l.pins = topology, len(topology.CPUs), 0, l.pins[:0]
	l.zones = slices.Grow(l.zones[:0], len(topology.Zones)+1)[:len(topology.Zones)]
	zoneless := len(topology.CPUs)
	for i := range topology.Zones {
		z := &topology.Zones[i]
		l.zones[i] = zone{Zone: z, whole: len(z.CPUs), memory: z.Memory, devices: z.Devices}
		zoneless -= len(z.CPUs)
	}
	if zoneless > 0 {
		l.zones = append(l.zones, zone{Zone: zonelessCPUs(topology), whole: zoneless})
	}
	for i := range work {
		if a := &work[i]; a.Assumed || hide == nil || !hide(a) {
			l.Charge(a.Pin, a.Resources, a.Zones)
		}
	}
}

func zonelessCPUs(topology *model.Topology) *model.Zone {
	none := &model.Zone{ID: model.NoZone}
	for _, cpu := range topology.CPUs {
		if cpu.Zone == model.NoZone {
			none.CPUs = append(none.CPUs, cpu.ID)
		}
	}
	return none
}

// Charge adds a task. A pin without shares is one whose zone is not known yet, and is charged in full to every zone.
func (l *Ledger) Charge(pin model.Pin, resources model.Resources, shares []model.ZoneShare) {
	if len(resources.Devices) > 0 && (!pin.Pinned() || pin == model.PinCores && len(shares) > 0) {
		// Its devices may be in any zone.
		for i := range l.zones {
			l.zones[i].takeDevices(resources.Devices)
		}
	}
	switch {
	case !pin.Pinned():
		l.unpinned++
	case len(shares) == 0:
		cpus := wholeCPUs(resources.CPUs + model.Core - 1)
		l.shared -= cpus
		for i := range l.zones {
			l.zones[i].whole -= cpus
			l.zones[i].hasUnplacedPin = true
			l.zones[i].charge(pin, resources.Memory, resources.Devices)
		}
	default:
		l.pins = append(l.pins, shares)
		for i := range shares {
			if z := l.zone(shares[i].Zone); z != nil {
				l.chargeShare(z, pin, &shares[i])
			}
		}
	}
}

func (l *Ledger) chargeShare(z *zone, pin model.Pin, share *model.ZoneShare) {
	taken := len(share.CPUs)
	if share.Fraction > 0 {
		if i := slices.IndexFunc(z.splits, func(s split) bool { return s.cpu == share.SplitCPU }); i >= 0 {
			z.splits[i].free -= share.Fraction
		} else {
			z.splits, taken = append(z.splits, split{cpu: share.SplitCPU, free: model.Core - share.Fraction}), taken+1
		}
	}
	z.whole, l.shared = z.whole-taken, l.shared-taken
	z.charge(pin, share.Memory, share.Devices)
}

func (z *zone) charge(pin model.Pin, memory model.Bytes, devices map[string]int) {
	z.hasPins, z.exclusive, z.memory = true, z.exclusive || pin == model.PinExclusive, z.memory-memory
	z.takeDevices(devices)
}

func (z *zone) takeDevices(devices map[string]int) {
	if len(devices) > 0 {
		z.devices = model.Resources{Devices: z.devices}.Minus(model.Resources{Devices: devices}).Devices
	}
}

func (l *Ledger) zone(id int) *zone {
	for i := range l.zones {
		if l.zones[i].ID == id {
			return &l.zones[i]
		}
	}
	return nil
}

func (z *zone) available() model.Resources {
	free := model.Resources{CPUs: model.CPU(z.whole) * model.Core, Memory: z.memory, Devices: z.devices}
	for _, s := range z.splits {
		free.CPUs += s.free
	}
	return free
}

func wholeCPUs(cpus model.CPU) int { return int(cpus / model.Core) }

// Shared lists the CPUs with nothing pinned to them.
func (l *Ledger) Shared() []int {
	pinned := l.pinned()
	shared := make([]int, 0, len(l.topology.CPUs))
	for _, cpu := range l.topology.CPUs {
		if !pinned[cpu.ID] {
			shared = append(shared, cpu.ID)
		}
	}
	return shared
}

func (l *Ledger) pinned() map[int]bool {
	pinned := map[int]bool{}
	for _, shares := range l.pins {
		for _, cpu := range protocol.PinnedCPUs(shares) {
			pinned[cpu] = true
		}
	}
	return pinned
}
