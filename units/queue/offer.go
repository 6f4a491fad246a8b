package queue

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"
)

// A job is offered to the workers of the process that knows it to be ready, so that it does not wait for a poll, and
// polls can be rare. An offer is only a hint: whatever goes wrong with one, a poll finds the job.
const (
	maxOffers = 1024
	// Amboy lets a process save a job that it owns at the same count of changes or the next, so this process's poll and
	// its claim could both take one. A claim therefore counts from here.
	claimedCount = 1 << 20
)

func (l *lane) offer(id string) {
	if l.yields.Load() {
		return
	}
	select {
	case l.offers <- id:
	default:
	}
}

// offerSuccessor offers the job that has waited longest behind one that has just ended, so that a busy pool's
// ordinary runs cannot shut out a retry or an admin's job.
func (l *lane) offerSuccessor(ctx context.Context, ended Request) {
	if l.yields.Load() {
		return // without the query
	}
	behind := bson.M{
		"status.completed": false, "status.in_prog": false, "time_info.wait_until": bson.M{"$not": bson.M{"$gt": time.Now()}},
		"type": ended.Type, poolField: ended.Pool,
	}
	if ended.Pool == "" {
		delete(behind, poolField)
	}
	oldest := options.FindOne().SetHint(readyIndex()).SetSort(bson.M{idField: 1}).SetProjection(bson.M{idField: 1})
	var next document
	if l.collection.FindOne(ctx, behind, oldest).Decode(&next) == nil {
		l.offer(next.Retry.BaseJobID)
	}
}

// claim locks a job that no one has touched. It returns nil if the job is not due, or another has it or its scope.
func (l *lane) claim(ctx context.Context, id string) *job {
	l.claiming.Lock()
	defer l.claiming.Unlock()
	found, _ := l.Get(ctx, id)
	j, ok := found.(*job)
	if !ok || j.Status().ModificationCount > 0 {
		return nil
	}
	status := j.Status()
	status.ModificationCount = claimedCount
	j.SetStatus(status)
	if l.claimed.Dispatch(ctx, j) != nil {
		return nil
	}
	return j
}
