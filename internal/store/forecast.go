package store

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
)

type forecastDocument[State any] struct {
	At    time.Time `bson:"at"`
	State *State    `bson:"memory"`
}

// LoadForecast returns what a pool's policy has learnt, which is the zero value at first.
func LoadForecast[State any](ctx context.Context, s Pools, pool string) (*State, error) {
	document, err := findOne[forecastDocument[State]](ctx, s.db.Collection(forecastsName), byID(pool))
	if isNotFound(err) {
		return new(State), nil
	}
	if err != nil {
		return nil, err
	}
	return document.State, nil
}

// SaveForecast stores what a pool's policy had learnt by a time, unless something later is stored.
func SaveForecast[State any](ctx context.Context, s Pools, pool string, at time.Time, state *State) error {
	_, err := s.db.Collection(forecastsName).ReplaceOne(ctx, bson.M{"_id": pool, "at": bson.M{"$lte": at}},
		forecastDocument[State]{At: at, State: state}, options.Replace().SetUpsert(true))
	if mongo.IsDuplicateKeyError(err) {
		return nil
	}
	return errors.Wrap(err, "storing the forecast")
}
