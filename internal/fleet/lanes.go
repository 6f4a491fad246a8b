package fleet

import (
	"context"

	"github.com/musterfleet/muster/scheduler"
)

// A queue no longer than this is read in one query.
const shortQueue = 64

// Lanes reads a pool's queue whole if it is short, and of a long one the head of each lane that the first read did not reach.
func (f *Snapshots) Lanes(ctx context.Context, settings *Settings, pool string) ([]scheduler.Lane, error) {
	queued, err := f.db.Queue.First(ctx, pool, shortQueue)
	var lanes []scheduler.Lane
	for i, task := range settings.Waiting(queued) {
		if i == 0 || queued[i].Lane != queued[i-1].Lane {
			lanes = append(lanes, scheduler.Lane{Key: queued[i].Lane})
		}
		last := &lanes[len(lanes)-1]
		last.Tasks = append(last.Tasks, task)
	}
	if err != nil || len(queued) < shortQueue {
		return lanes, err
	}
	last := &lanes[len(lanes)-1]
	last.More = true
	heads, err := f.db.Queue.LaneHeads(ctx, pool, last.Key)
	tasks := settings.Waiting(heads)
	for i := range heads {
		lanes = append(lanes, scheduler.Lane{Key: heads[i].Lane, Tasks: tasks[i : i+1], More: true})
	}
	return lanes, err
}

// LaneHeads returns the oldest task of each lane.
func LaneHeads(lanes []scheduler.Lane) []scheduler.Task {
	heads := make([]scheduler.Task, len(lanes))
	for i, lane := range lanes {
		heads[i] = lane.Tasks[0]
	}
	return heads
}
