package scheduler

import (
	"container/heap"
	"fmt"
	"time"

	"github.com/musterfleet/muster/model"
)

// DispatchInput is the front of every queue, and the hosts with room.
type DispatchInput struct {
	Now    time.Time
	Lanes  []Lane
	Hosts  []model.Host // those that are booting too
	Groups map[string]Group
	Limit  int // most placements to make
}

// Placement gives a task to a host.
type Placement struct {
	Task   string
	Host   string
	Reason string
}

// DispatchPlan says which tasks start where.
type DispatchPlan struct {
	Placements []Placement
	// Shallow names the lanes whose next task would have taken or reserved room had it been in the input. The placements are in
	// the right order only when there are none: fetch more of those lanes, and call Dispatch again.
	Shallow []string
}

// Dispatch places tasks. A host is first offered the groups that it is in. Then the tasks take turns, and each
// gets the host that fits it best.
func Dispatch(in DispatchInput) DispatchPlan {
	d := dispatcher{board: newBoard(in), limit: in.Limit}
	turns := newTurns(in.Lanes)
	for _, lane := range turns.sorted() {
		for lane.shape.Group != "" && d.placeNext(lane, true) {
		}
	}
	heap.Init(turns)
	for turns.Len() > 0 && len(d.plan.Placements) < d.limit {
		lane := turns.first()
		if d.placeNext(lane, false) {
			heap.Fix(turns, 0)
			continue
		}
		if (!lane.empty() || lane.More) && d.board.reserve(lane.shape) && lane.empty() {
			d.plan.Shallow = append(d.plan.Shallow, lane.Key)
		}
		heap.Pop(turns)
	}
	return d.plan
}

type dispatcher struct {
	board *board
	limit int
	plan  DispatchPlan
}

// placeNext places a lane's oldest task, if any host has room for it.
func (d *dispatcher) placeNext(lane *laneCursor, withinGroup bool) bool {
	if len(d.plan.Placements) >= d.limit || lane.empty() && !lane.More {
		return false
	}
	best := d.board.best(lane.shape, withinGroup)
	if best == nil {
		return false
	}
	if lane.empty() {
		lane.More = false
		d.plan.Shallow = append(d.plan.Shallow, lane.Key)
		return false
	}
	task := lane.take()
	reason := fmt.Sprintf("best fit: the host had %s free", best.free)
	if withinGroup {
		reason = "the host is set up for its group"
	}
	d.board.give(best, task)
	d.plan.Placements = append(d.plan.Placements, Placement{Task: task.ID, Host: best.host.ID, Reason: reason})
	return true
}
