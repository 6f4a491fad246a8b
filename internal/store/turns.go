package store

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"
)

const (
	// turnID is the document, among the notices, that processes write in order to take turns.
	turnID = "turn"
	// contendedFor is how long after a conflict a process goes on taking turns.
	contendedFor = time.Second
	// handOver is how long a process that has had its turn waits for another to take the next.
	handOver = 3 * time.Millisecond
	// usualTurn is about as long as a busy process's transaction. Asking for a turn more often only slows that down.
	usualTurn = 40 * time.Millisecond
)

// turns keeps busy processes from undoing each other's work. A conflict costs a whole transaction, and two large
// batches nearly always share a user or a host. So after one, a process begins each transaction by writing one
// document that all such processes write: whoever loses has then done nothing yet.
type turns struct {
	contendedUntil time.Time
	lastEnded      time.Time
	// othersCommitted holds a token once another process has committed, and so ended its turn.
	othersCommitted chan struct{}
}

// takeTurn must be the transaction's first operation, so that it reads what the last turn wrote.
func (s *Store) takeTurn(ctx context.Context) error {
	if !s.clock.Now().Before(s.turns.contendedUntil) {
		return nil
	}
	s.clock.Sleep(handOver - s.clock.Since(s.turns.lastEnded))
	select {
	case <-s.turns.othersCommitted:
	default:
	}
	_, err := s.db.Collection(noticesName).UpdateByID(ctx, turnID, bson.M{"$currentDate": bson.M{"time": true}, "$inc": bson.M{"turns": 1}}, options.Update().SetUpsert(true))
	return errors.Wrap(err, "waiting for a turn")
}

// awaitTurn follows a conflict. It waits until another process has committed, or for about the pause.
func (s *Store) awaitTurn(pause time.Duration) {
	if s.clock.Now().Before(s.turns.contendedUntil) {
		pause = max(pause, usualTurn)
	}
	s.turns.contendedUntil = s.clock.Now().Add(contendedFor)
	select {
	case <-s.turns.othersCommitted:
	case <-s.clock.After(pause/2 + rand.N(pause)):
	}
}

func (t *turns) noteOthersCommit() {
	select {
	case t.othersCommitted <- struct{}{}:
	default:
	}
}
