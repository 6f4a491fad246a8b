package store

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"

	"github.com/musterfleet/muster/model"
)

// CostKey is what host time is added up by.
type CostKey struct {
	Hour  time.Time   `bson:"hour"`
	Pool  string      `bson:"pool"`
	Size  string      `bson:"size"`
	User  string      `bson:"user"`
	Phase model.Phase `bson:"phase"`
}

// Spent is host time, and what it cost.
type Spent struct {
	Seconds float64 `bson:"seconds"`
	Cost    float64 `bson:"cost"`
}

// Costs is a set of entries of the books.
type Costs map[CostKey]Spent

// Add adds to an entry.
func (c Costs) Add(key CostKey, more Spent) {
	c[key] = Spent{Seconds: c[key].Seconds + more.Seconds, Cost: c[key].Cost + more.Cost}
}

// Ids sort by the hour.
func costID(hour time.Time) string { return hour.UTC().Format("2006-01-02T15") }

func (tx *Tx) appendCosts() {
	for key, spent := range tx.Costs {
		id := fmt.Sprintf("%s %s %s %s %s", costID(key.Hour), key.Pool, key.Size, key.Phase, key.User)
		tx.append(costsName, mongo.NewUpdateOneModel().SetFilter(byID(id)).SetUpsert(true).SetUpdate(bson.M{"$setOnInsert": key, "$inc": spent}))
	}
}

// Costs returns the books from an hour on, without their hours unless hourly is set.
func (s History) Costs(ctx context.Context, since time.Time, hourly bool) (Costs, error) {
	type entry struct {
		Key   CostKey `bson:"_id"`
		Spent `bson:",inline"`
	}
	key := bson.M{"pool": "$pool", "size": "$size", "user": "$user", "phase": "$phase"}
	if hourly {
		key["hour"] = "$hour"
	}
	entries, err := aggregate[entry](ctx, s.db.Collection(costsName),
		bson.M{"$match": bson.M{"_id": bson.M{"$gte": costID(since)}}},
		bson.M{"$group": bson.M{"_id": key, "seconds": bson.M{"$sum": "$seconds"}, "cost": bson.M{"$sum": "$cost"}}})
	costs := make(Costs, len(entries))
	for _, e := range entries {
		costs[e.Key] = e.Spent
	}
	return costs, err
}
