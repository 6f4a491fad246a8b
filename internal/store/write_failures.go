package store

import (
	"sync"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/mongo"
)

// failureMemory is how long a run of failures lasts after its latest. A server that is not ready is sent no writes, so
// it cannot wait for one to succeed.
const failureMemory = 15 * time.Second

// WriteFailures describes this process's transactions that have failed.
type WriteFailures struct {
	// Total counts all of them since the process started.
	Total int64
	// For is how long every transaction has been failing, or 0 if the latest succeeded or is long past.
	For time.Duration
}

type failureRun struct {
	mutex        sync.Mutex
	total        int64
	began, ended time.Time
}

// note takes the outcome of one transaction.
func (f *failureRun) note(began, ended time.Time, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err == nil {
		f.began, f.ended = time.Time{}, time.Time{}
		return
	}
	f.total++
	if errors.As(err, &badRecord{}) && !errors.As(err, &mongo.CommandError{}) {
		return // one record's fault, which says nothing of other writes
	}
	if began.Sub(f.ended) > failureMemory {
		f.began = began
	}
	f.ended = ended
}

func (f *failureRun) at(now time.Time) WriteFailures {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if now.Sub(f.ended) > failureMemory {
		return WriteFailures{Total: f.total}
	}
	return WriteFailures{Total: f.total, For: f.ended.Sub(f.began)}
}

// WriteFailures needs no query, so it answers while the database does not.
func (s *Store) WriteFailures() WriteFailures { return s.failures.at(s.clock.Now()) }
