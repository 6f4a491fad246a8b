package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
)

const (
	runTimesKept = 50

	runTimesDelay   = time.Second
	runTimesTimeout = 3 * time.Second
)

type runTimes struct {
	ID   string          `bson:"_id"`
	Runs []time.Duration `bson:"runs"`
}

// Pool names have no slash, so the id is unambiguous.
func runTimesID(pool, name string) string { return pool + "/" + name }

// LearnRunTime adds to the recent run times of a task name in a pool, once the transaction is committed. Other
// processes see it about a second later. Run times only feed estimates, so those that a crash loses do no harm.
func (tx *Tx) LearnRunTime(pool, name string, took time.Duration) {
	id := runTimesID(pool, name)
	tx.runTimes[id] = append(tx.runTimes[id], took)
}

// runTimeBuffer holds the run times that this process has learnt and not yet written.
type runTimeBuffer struct {
	// flushing is held while run times move to the database, so that a reader finds each in exactly one place.
	flushing sync.RWMutex
	due      chan struct{} // holds a token while a flush is owed

	mutex sync.Mutex
	runs  map[string][]time.Duration
}

func newRunTimeBuffer() *runTimeBuffer {
	return &runTimeBuffer{due: make(chan struct{}, 1), runs: map[string][]time.Duration{}}
}

func latestRuns(older, newer []time.Duration) []time.Duration {
	runs := slices.Concat(older, newer)
	return runs[max(len(runs)-runTimesKept, 0):]
}

func (b *runTimeBuffer) add(learnt map[string][]time.Duration) {
	if len(learnt) == 0 {
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for id, runs := range learnt {
		b.runs[id] = latestRuns(b.runs[id], runs)
	}
	select {
	case b.due <- struct{}{}:
	default:
	}
}

func (b *runTimeBuffer) get(id string) []time.Duration {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.runs[id]
}

func (b *runTimeBuffer) take() (runs map[string][]time.Duration) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	runs, b.runs = b.runs, map[string][]time.Duration{}
	return runs
}

// writeRunTimes flushes the buffer a second after it gains a run time, and once more when the context ends.
func (s *Store) writeRunTimes(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-s.runTimes.due:
			select {
			case <-ctx.Done():
			case <-s.clock.After(runTimesDelay):
			}
		}
		s.flushRunTimesOrWarn(ctx)
	}
	s.flushRunTimesOrWarn(ctx)
}

func (s *Store) flushRunTimesOrWarn(ctx context.Context) {
	err := s.FlushRunTimes(context.WithoutCancel(ctx))
	grip.WarningWhen(ctx, err != nil, message.WrapError(err, message.Fields{"message": "some run times were not stored, and estimates will go without them"}))
}

// FlushRunTimes writes the buffered run times now. It drops them if it fails, since a repeat could store them twice.
func (s *Store) FlushRunTimes(ctx context.Context) error {
	s.runTimes.flushing.Lock()
	defer s.runTimes.flushing.Unlock()
	var writes []mongo.WriteModel
	for id, runs := range s.runTimes.take() {
		writes = append(writes, mongo.NewUpdateOneModel().SetFilter(byID(id)).SetUpsert(true).SetUpdate(bson.M{
			"$push": bson.M{"runs": bson.M{"$each": runs, "$slice": -runTimesKept}},
			"$set":  bson.M{"updated_at": s.clock.Now()},
		}))
	}
	ctx, cancel := context.WithTimeout(ctx, runTimesTimeout)
	defer cancel()
	return bulkWrite(ctx, s.db.Collection(runTimesName), writes)
}

// RunTimes returns the recent run times, oldest first, of those names that have any. It includes the buffered ones.
func (s Tasks) RunTimes(ctx context.Context, pool string, names []string) (map[string][]time.Duration, error) {
	ids := make([]string, len(names))
	for i, name := range names {
		ids[i] = runTimesID(pool, name)
	}
	s.runTimes.flushing.RLock()
	defer s.runTimes.flushing.RUnlock()
	// Outside the caller's snapshot, which would lack what has been flushed since it began.
	found, err := findByIDs[runTimes](mongo.NewSessionContext(ctx, nil), s.connection, runTimesName, ids)
	stored := make(map[string][]time.Duration, len(found))
	for _, r := range found {
		stored[r.ID] = r.Runs
	}
	byName := make(map[string][]time.Duration, len(found))
	for i, id := range ids {
		if runs := latestRuns(stored[id], s.runTimes.get(id)); len(runs) > 0 {
			byName[names[i]] = runs
		}
	}
	return byName, err
}
