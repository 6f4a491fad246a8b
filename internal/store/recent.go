package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// recentFor bounds how stale a record can be when another process's notice is late or lost.
const recentFor = time.Second

// recent holds the hosts, and the tasks just assigned, that this process has committed and nobody is known to have
// changed since. Nearly every read of a poll follows such a commit.
type recent struct {
	mutex        sync.Mutex
	newer, older map[string]committed
	turned       time.Time
	// spoilt lists what other processes have changed since the open transaction began, perhaps after its commit.
	spoilt    map[string]bool
	allSpoilt bool
	began     time.Time // of that transaction, whose answer may be slow to come
	hearing   bool      // other processes' notices
}

type committed struct {
	document bson.Raw
	at       time.Time
}

func (r *recent) begin() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.spoilt, r.allSpoilt, r.began = map[string]bool{}, false, time.Now()
}

// remember takes in a transaction that has been committed.
func (r *recent) remember(tx *Tx) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	now := time.Now()
	if r.newer == nil || now.Sub(r.turned) > recentFor {
		r.newer, r.older, r.turned = map[string]committed{}, r.newer, now
	}
	set := func(id string, document bson.Raw, wanted bool) {
		delete(r.older, id)
		if delete(r.newer, id); wanted && document != nil && !r.spoilt[id] && !r.allSpoilt {
			r.newer[id] = committed{document, r.began}
		}
	}
	for _, id := range tx.Hosts.changed {
		set(id, tx.Hosts.rows[id].written, true)
	}
	for _, id := range tx.Tasks.changed {
		row := tx.Tasks.rows[id]
		set(id, row.written, row.value != nil && row.value.State == model.TaskAssigned)
	}
}

// forget is for another process's change, or one of ours whose outcome is unknown.
func (r *recent) forget(notice Notice) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if notice.Gap {
		r.newer, r.older, r.allSpoilt = nil, nil, true
	}
	for _, id := range slices.Concat(notice.Hosts, notice.Tasks) {
		delete(r.newer, id)
		if delete(r.older, id); r.spoilt != nil {
			r.spoilt[id] = true
		}
	}
}

func (r *recent) setHearing(hearing bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.hearing = hearing
}

func (r *recent) end() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.spoilt = nil
}

func recall[T any](r *recent, id string) (record T, found bool) {
	r.mutex.Lock()
	known, found := r.newer[id]
	if !found {
		known, found = r.older[id]
	}
	found = found && r.hearing
	r.mutex.Unlock()
	return record, found && time.Since(known.at) < recentFor && decode(known.document, &record) == nil
}

// RecentHost is Host for a caller that will be woken by the notice of any change. It may miss one that another
// process has made in the last moment, and never misses this process's own.
func (s *Store) RecentHost(ctx context.Context, id string) (*record.Host, error) {
	if h, found := recall[record.Host](&s.recent, id); found {
		return &h, nil
	}
	return s.Host(ctx, id)
}

// ForgetHost has the next RecentHost read the database.
func (s *Store) ForgetHost(id string) { s.recent.forget(Notice{Hosts: []string{id}}) }

// RecentTasks is Tasks in the same way.
func (s *Store) RecentTasks(ctx context.Context, ids []string) ([]record.Task, error) {
	var tasks []record.Task
	var others []string
	for _, id := range ids {
		if t, found := recall[record.Task](&s.recent, id); found {
			tasks = append(tasks, t)
		} else {
			others = append(others, id)
		}
	}
	read, err := s.Tasks(ctx, others)
	return append(tasks, read...), err
}
