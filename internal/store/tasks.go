package store

import (
	"context"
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

// Blocked is the part of a blocked task that looking ahead needs.
type Blocked struct {
	Slots     float64  `bson:"slots"`
	WaitingOn []string `bson:"waiting_on"`
}

// FirstBlocked returns a pool's oldest blocked tasks.
func (s Tasks) FirstBlocked(ctx context.Context, pool string, limit int) ([]Blocked, error) {
	return findAll[Blocked](ctx, s.db.Collection(tasksName), bson.M{"state": model.TaskBlocked, "pool": pool},
		options.Find().SetProjection(ascending("slots", "waiting_on")).SetSort(ascending("_id")).SetHint(taskStateIndex()).SetLimit(int64(limit)))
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
	CreatedAt time.Time `bson:"created_at"`
}
