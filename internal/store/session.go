package store

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
)

// Sessions keeps browsers' sessions.
type Sessions struct{ *connection }

// Session lets a browser act as a token. Only hashes are stored.
type Session struct {
	Hash      string    `bson:"_id"`
	TokenHash string    `bson:"token_hash"`
	Expires   time.Time `bson:"expires"`
}

// Add stores a new session.
func (s Sessions) Add(ctx context.Context, session Session) error {
	_, err := s.db.Collection(sessionsName).InsertOne(ctx, session)
	return errors.Wrap(err, "storing a session")
}

func (s Sessions) live(hash string) bson.M {
	// MongoDB removes expired documents only once a minute.
	return bson.M{"_id": hash, "expires": bson.M{"$gt": s.clock.Now()}}
}

// Get returns a session that has not expired.
func (s Sessions) Get(ctx context.Context, hash string) (*Session, error) {
	return findOne[Session](ctx, s.db.Collection(sessionsName), s.live(hash))
}

// Take removes a session and returns it, to one caller only.
func (s Sessions) Take(ctx context.Context, hash string) (*Session, error) {
	var session Session
	err := s.db.Collection(sessionsName).FindOneAndDelete(ctx, s.live(hash)).Decode(&session)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, ErrNotFound
	}
	return &session, errors.Wrap(err, "ending a session")
}
