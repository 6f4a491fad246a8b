package store

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/bson"
)

// Users reads users' counters.
type Users struct{ *connection }

// User is what a user has asked for and had, over all pools.
type User struct {
	Name    string `bson:"_id"`
	Queued  int    `bson:"queued"`  // tasks that are queued or blocked
	Running int64  `bson:"running"` // millionths of a slot
	// Used is recent slot-seconds as they stood at UsedAt.
	Used   float64   `bson:"used"`
	UsedAt time.Time `bson:"used_at"`
}

// GetAll returns those of the users who have ever submitted a task.
func (s Users) GetAll(ctx context.Context, names []string) ([]User, error) {
	return findByIDs[User](ctx, s.connection, usersName, names)
}

// All returns everyone who has ever submitted a task.
func (s Users) All(ctx context.Context) ([]User, error) {
	return findAll[User](ctx, s.db.Collection(usersName), bson.M{})
}
