package sim

import (
	"cmp"
	"container/heap"
	"time"
)

// event is a task's ending or, with no task, the end of a host's boot.
type event struct {
	at         time.Time
	host, task string
}

// agenda holds the events to come, which the scheduler never sees.
type agenda []event

func (a *agenda) add(e event) { heap.Push(a, e) }

// next is zero when there are none.
func (a *agenda) next() time.Time {
	if len(*a) == 0 {
		return time.Time{}
	}
	return (*a)[0].at
}

func (a *agenda) take() event {
	first := (*a)[0]
	heap.Pop(a)
	return first
}

func (a *agenda) Len() int      { return len(*a) }
func (a *agenda) Swap(i, j int) { (*a)[i], (*a)[j] = (*a)[j], (*a)[i] }

func (a *agenda) Less(i, j int) bool {
	x, y := &(*a)[i], &(*a)[j]
	if order := x.at.Compare(y.at); order != 0 {
		return order < 0
	}
	return cmp.Or(cmp.Compare(x.task, y.task), cmp.Compare(x.host, y.host)) < 0
}

func (a *agenda) Push(item any) {
	e, _ := item.(event)
	*a = append(*a, e)
}

// Pop returns nothing, since take has read the event already.
func (a *agenda) Pop() any {
	*a = (*a)[:len(*a)-1]
	return nil
}
