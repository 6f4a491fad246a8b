package scheduler

import (
	"slices"
	"sort"
)

// Lane is queued tasks that differ only in id, name and age, so that if its oldest cannot be placed none can.
// Dispatch needs only the front of each lane, which keeps its cost apart from the length of the backlog.
type Lane struct {
	Key   string
	Tasks []Task // oldest first; at least one
	More  bool   // the lane may go on past Tasks
}

type laneCursor struct {
	Lane
	shape *Task
	taken int
}

func (l *laneCursor) empty() bool { return l.taken == len(l.Tasks) }

func (l *laneCursor) take() *Task {
	l.taken++
	return &l.Tasks[l.taken-1]
}

// age is the id of the lane's next task or, when that is not known, a bound on it.
func (l *laneCursor) age() string { return l.Tasks[min(l.taken, len(l.Tasks)-1)].ID }

// turns is a heap of lanes, with the one whose turn it is on top.
type turns struct {
	lanes []*laneCursor
}

func newTurns(lanes []Lane) *turns {
	t := &turns{lanes: make([]*laneCursor, len(lanes))}
	for i, lane := range lanes {
		t.lanes[i] = &laneCursor{Lane: lane, shape: &lane.Tasks[0]}
	}
	return t
}

func (t *turns) Less(i, j int) bool {
	a, b := t.lanes[i], t.lanes[j]
	if a.shape.Priority != b.shape.Priority {
		return a.shape.Priority > b.shape.Priority
	}
	return a.age() < b.age()
}

func (t *turns) sorted() []*laneCursor {
	sort.Sort(t)
	return slices.Clone(t.lanes)
}

func (t *turns) first() *laneCursor { return t.lanes[0] }
func (t *turns) Len() int           { return len(t.lanes) }
func (t *turns) Swap(i, j int)      { t.lanes[i], t.lanes[j] = t.lanes[j], t.lanes[i] }
func (t *turns) Push(lane any)      { t.lanes = append(t.lanes, lane.(*laneCursor)) }

func (t *turns) Pop() any {
	last := t.lanes[len(t.lanes)-1]
	t.lanes = t.lanes[:len(t.lanes)-1]
	return last
}
