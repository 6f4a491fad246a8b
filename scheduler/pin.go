package scheduler

import (
	"slices"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/numa"
)

func (t *Task) request() numa.Request {
	return numa.Request{Pin: t.Pin, Resources: t.Resources, Placement: t.Placement}
}

// zoneFit caches the last answer of zonesFit. It is valid for the lane's next task too, until the host changes.
type zoneFit struct {
	task  *Task
	score float64
	fits  bool
}

// zonesFit reports whether the task fits the host's zones and cores once the idle work that may go has gone. The
// score is for a pinned task only.
func (c *candidate) zonesFit(task *Task) (score float64, fits bool) {
	if !task.Pin.Pinned() && !c.pinned {
		return 0, true
	}
	// A machine that boots for each task reports no topology beforehand.
	if c.host.Report == nil || c.kind.BootsPerTask {
		return 0, false
	}
	if c.lastFit.task != task {
		gone := c.idleWork
		if task.ForHost != "" {
			gone = nil
		}
		score, taken, fits := c.ledgerWithout(gone).FitSpanning(new(task.request()))
		if task.Pin == model.PinExclusive && c.busy {
			// Other tasks may have been promised some of the host.
			fits = fits && c.available.Holds(clamp(taken, c.host.Capacity))
		}
		c.lastFit = zoneFit{task, score, fits}
	}
	return c.lastFit.score, c.lastFit.fits
}

// ledgerWithout returns the host's zone ledger without the given idle work, and without any that is already stopping.
// The board's hosts share one ledger, so the result is valid only until the next call on any of them.
func (c *candidate) ledgerWithout(gone []*record.Assignment) *numa.Ledger {
	if c.scratch == nil {
		c.scratch = &numa.Ledger{}
	}
	c.scratch.Reset(&c.host.Report.Topology, c.host.Work, func(a *record.Assignment) bool {
		return a.Idle && (a.Yielding() || slices.Contains(gone, a) || slices.Contains(c.preempted, a))
	})
	for i := range c.added {
		c.scratch.Charge(c.added[i].Pin, c.added[i].Resources, c.added[i].Zones)
	}
	return c.scratch
}

func (c *candidate) zonesFitWithout(task *Task, gone []*record.Assignment) bool {
	if !task.Pin.Pinned() && !c.pinned || c.host.Report == nil {
		return true
	}
	_, fits := c.ledgerWithout(gone).Fit(new(task.request()))
	return fits
}

// pin chooses a task's zones and cores, or leaves that to the host.
func (c *candidate) pin(task *Task) []model.ZoneShare {
	if !task.Pin.Pinned() || c.host.Report == nil || c.host.Report.ZoneChoice == model.ZoneChoiceHost {
		return nil
	}
	return c.ledgerWithout(nil).Choose(new(task.request()))
}

func topologyHolds(topology *model.Topology, request numa.Request) bool {
	empty := numa.New(topology, nil, nil)
	_, fits := empty.Fit(&request)
	return fits
}

// SizeHolds reports whether a host of the size would hold a request. known is the topology that the size's last host
// reported, or nil.
func SizeHolds(size *model.Size, known *model.Topology, pin model.Pin, request model.Resources) bool {
	return size.Holds(request) && (!pin.Pinned() || topologyHolds(layoutOf(size, known), numa.Request{Pin: pin, Resources: request}))
}

func layoutOf(size *model.Size, known *model.Topology) *model.Topology {
	if known != nil {
		return known
	}
	return numa.Even(size.Resources, size.Zones)
}

// Launchable reports whether a host that the pool can launch could run the task.
func Launchable(task *Task, pool *model.Pool) bool {
	return pool.Labels.Match(task.Selector) && slices.ContainsFunc(pool.Sizes, func(size model.Size) bool { return SizeHolds(&size, nil, task.Pin, task.Resources) })
}
