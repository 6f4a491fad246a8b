package store

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

type forecastDocument[Memory any] struct {
	At     time.Time `bson:"at"`
	Memory *Memory   `bson:"memory"`
}

// LoadForecast returns what a pool's policy has learnt, which is the zero value at first.
func LoadForecast[Memory any](ctx context.Context, s *Store, pool string) (*Memory, error) {
	document, err := findOne[forecastDocument[Memory]](ctx, s.db.Collection(forecastsName), byID(pool))
	if isNotFound(err) {
		return new(Memory), nil
	}
	if err != nil {
		return nil, err
	}
	return document.Memory, nil
}

// SaveForecast stores what a pool's policy had learnt by a time, unless something later is stored.
func SaveForecast[Memory any](ctx context.Context, s *Store, pool string, at time.Time, memory *Memory) error {
	_, err := s.db.Collection(forecastsName).ReplaceOne(ctx, bson.M{"_id": pool, "at": bson.M{"$lte": at}},
		forecastDocument[Memory]{At: at, Memory: memory}, options.Replace().SetUpsert(true))
	if mongo.IsDuplicateKeyError(err) {
		return nil
	}
	return errors.Wrap(err, "storing the forecast")
}

// Blocked is the part of a blocked task that looking ahead needs.
type Blocked struct {
	Slots     float64  `bson:"slots"`
	WaitingOn []string `bson:"waiting_on"`
}

// FirstBlocked returns a pool's oldest blocked tasks.
func (s *Store) FirstBlocked(ctx context.Context, pool string, limit int) ([]Blocked, error) {
	return findAll[Blocked](ctx, s.db.Collection(tasksName), bson.M{"state": model.TaskBlocked, "pool": pool},
		options.Find().SetProjection(ascending("slots", "waiting_on")).SetSort(ascending("_id")).SetHint(taskStateIndex()).SetLimit(int64(limit)))
}

// RunningAmong returns those of the tasks that are on a host.
func (s *Store) RunningAmong(ctx context.Context, ids []string) ([]record.Task, error) {
	return findAll[record.Task](ctx, s.db.Collection(tasksName), bson.M{"_id": oneOf(ids...), "state": oneOf(model.TaskAssigned, model.TaskRunning)},
		options.Find().SetProjection(ascending("name", "pool", "slots", "attempts")).SetHint(ascending("_id")))
}
