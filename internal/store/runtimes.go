package store

import (
	"context"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
)

const runTimesKept = 50

type runTimes struct {
	ID   string          `bson:"_id"`
	Runs []time.Duration `bson:"runs"`
}

// Pool names have no slash, so the id is unambiguous.
func runTimesID(pool, name string) string { return pool + "/" + name }

// LearnRunTime adds to the recent run times of a task name in a pool.
func (tx *Tx) LearnRunTime(pool, name string, took time.Duration) {
	id := runTimesID(pool, name)
	tx.runTimes[id] = append(tx.runTimes[id], took)
}

func (tx *Tx) appendRunTimes() {
	for id, runs := range tx.runTimes {
		tx.append(runTimesName, mongo.NewUpdateOneModel().SetFilter(byID(id)).SetUpsert(true).SetUpdate(bson.M{
			"$push": bson.M{"runs": bson.M{"$each": runs, "$slice": -runTimesKept}},
			"$set":  bson.M{"updated_at": tx.Now},
		}))
	}
}

// RunTimes returns the recent run times, oldest first, of those names that have any.
func (s Tasks) RunTimes(ctx context.Context, pool string, names []string) (map[string][]time.Duration, error) {
	ids := make([]string, len(names))
	for i, name := range names {
		ids[i] = runTimesID(pool, name)
	}
	found, err := findByIDs[runTimes](ctx, s.connection, runTimesName, ids)
	byName := make(map[string][]time.Duration, len(found))
	for _, r := range found {
		byName[strings.TrimPrefix(r.ID, runTimesID(pool, ""))] = r.Runs
	}
	return byName, err
}
