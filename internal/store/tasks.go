package store

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// Tasks reads tasks, their output and their run times.
type Tasks struct{ *connection }

func unfinishedTasks() bson.M {
	return oneOf(model.TaskBlocked, model.TaskQueued, model.TaskAssigned, model.TaskRunning)
}

// Get returns one task.
func (s Tasks) Get(ctx context.Context, id string) (*record.Task, error) {
	return s.tasks.one(ctx, id)
}

// GetAll returns those of the tasks that exist.
func (s Tasks) GetAll(ctx context.Context, ids []string) ([]record.Task, error) {
	return s.tasks.all(ctx, ids...)
}

// Count counts unfinished tasks.
func (s Tasks) Count(ctx context.Context) (Census[model.TaskState], error) {
	return count[model.TaskState](ctx, s.connection, tasksName, unfinishedTasks(), "$pool")
}

// List returns a page of tasks.
func (s Tasks) List(ctx context.Context, f model.Filter) (model.Page[record.Task], error) {
	query := Matching(map[string]string{"pool": f.Pool, "state": f.State, "user": f.User, "host": f.Host})
	return ListPage(ctx, s.db.Collection(tasksName), query, f, "_id", func(t *record.Task) string { return t.ID })
}

// States returns the states of those tasks that exist.
func (s Tasks) States(ctx context.Context, ids []string) (map[string]model.TaskState, error) {
	const idsPerQuery = 5000
	type outline struct {
		ID    string          `bson:"_id"`
		State model.TaskState `bson:"state"`
	}
	states := map[string]model.TaskState{}
	for part := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), idsPerQuery) {
		found, err := findAll[outline](ctx, s.db.Collection(tasksName), bson.M{"_id": oneOf(part...)}, options.Find().SetProjection(ascending("state")))
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			states[t.ID] = t.State
		}
	}
	return states, nil
}

// Blocked is the part of a blocked task that looking ahead needs.
type Blocked struct {
	ID          string   `bson:"_id"`
	Slots       float64  `bson:"slots"`
	OpenParents int      `bson:"open_parents"`
	Unlinked    int      `bson:"unlinked"`
	WaitingOn   []string `bson:"-"`
}

// FirstBlocked returns a pool's oldest blocked tasks. It leaves out those whose parents are not all known yet, or would
// bring the parents to more than maxEdges.
func (s Tasks) FirstBlocked(ctx context.Context, pool string, limit, maxEdges int) ([]Blocked, error) {
	oldest, err := findAll[Blocked](ctx, s.db.Collection(tasksName), bson.M{"state": model.TaskBlocked, "pool": pool},
		options.Find().SetProjection(ascending("slots", "open_parents", "unlinked")).SetSort(ascending("_id")).SetHint(taskStateIndex()).SetLimit(int64(limit)))
	if err != nil {
		return nil, err
	}
	var blocked []Blocked
	var ids []string
	for _, t := range oldest {
		if t.Unlinked == 0 && t.OpenParents <= maxEdges {
			blocked, ids, maxEdges = append(blocked, t), append(ids, t.ID), maxEdges-t.OpenParents
		}
	}
	parents, err := s.OpenParents(ctx, ids)
	for i := range blocked {
		blocked[i].WaitingOn = parents[blocked[i].ID]
	}
	return blocked, err
}

// RunningAmong returns those of the tasks that are on a host.
func (s Tasks) RunningAmong(ctx context.Context, ids []string) ([]record.Task, error) {
	return findAll[record.Task](ctx, s.db.Collection(tasksName), bson.M{"_id": oneOf(ids...), "state": oneOf(model.TaskAssigned, model.TaskRunning)},
		options.Find().SetProjection(ascending("name", "pool", "slots", "attempts")).SetHint(ascending("_id")))
}

// Submission remembers an idempotency key.
type Submission struct {
	Digest    string    `bson:"digest"`
	Tasks     []string  `bson:"tasks"`
	Staged    string    `bson:"staged,omitempty"` // its id, if it was stored in chunks
	CreatedAt time.Time `bson:"created_at"`
}
