package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// commitCacheLifetime bounds how stale a record can be when another process's notice is late or lost.
const commitCacheLifetime = time.Second

// commitCache holds the hosts, and the tasks just assigned, that this process has committed and nobody is known to have
// changed since. Nearly every read of a poll follows such a commit.
type commitCache struct {
	clock        clockwork.Clock
	mutex        sync.Mutex
	newer, older map[string]committed
	rotated      time.Time
	// changedElsewhere lists what other processes have changed since the open transaction began, perhaps after its commit.
	changedElsewhere    map[string]bool
	allChangedElsewhere bool
	began               time.Time // of that transaction, whose answer may be slow to come
	subscribed          bool      // to other processes' notices
}

// committed has a host or a task. Readers share its slices and maps, and must not change them.
type committed struct {
	host *record.Host
	task *record.Task
	at   time.Time
}

func (c committed) getHost() *record.Host { return c.host }
func (c committed) getTask() *record.Task { return c.task }

func (c *commitCache) begin() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.changedElsewhere, c.allChangedElsewhere, c.began = map[string]bool{}, false, c.clock.Now()
}

// add takes in a transaction that has been committed.
func (c *commitCache) add(tx *Tx) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now := c.clock.Now()
	if c.newer == nil || now.Sub(c.rotated) > commitCacheLifetime {
		c.newer, c.older, c.rotated = map[string]committed{}, c.newer, now
	}
	set := func(id string, known committed, wanted bool) {
		delete(c.older, id)
		if delete(c.newer, id); wanted && !c.changedElsewhere[id] && !c.allChangedElsewhere {
			c.newer[id] = known
		}
	}
	for _, id := range tx.Hosts.changed {
		h := tx.Hosts.rows[id].value
		set(id, committed{host: h, at: c.began}, h != nil)
	}
	for _, id := range tx.Tasks.changed {
		t := tx.Tasks.rows[id].value
		set(id, committed{task: t, at: c.began}, t != nil && t.State == model.TaskAssigned)
	}
}

// evict is for another process's change, or one of ours whose outcome is unknown.
func (c *commitCache) evict(change Change) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if change.Gap {
		c.newer, c.older, c.allChangedElsewhere = nil, nil, true
	}
	for _, id := range slices.Concat(change.Hosts, change.Tasks) {
		delete(c.newer, id)
		if delete(c.older, id); c.changedElsewhere != nil {
			c.changedElsewhere[id] = true
		}
	}
}

func (c *commitCache) setSubscribed(subscribed bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.subscribed = subscribed
}

func (c *commitCache) end() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.changedElsewhere = nil
}

func cached[T any](c *commitCache, id string, get func(committed) *T) (value T, found bool) {
	c.mutex.Lock()
	known, found := c.newer[id]
	if !found {
		known, found = c.older[id]
	}
	found = found && c.subscribed
	c.mutex.Unlock()
	if !found || get(known) == nil || c.clock.Since(known.at) >= commitCacheLifetime {
		return value, false
	}
	return *get(known), true
}

// GetCached is Get for a caller that will be woken by the notice of any change. It may miss one that another
// process has made in the last moment, and never misses this process's own.
func (s Hosts) GetCached(ctx context.Context, id string) (*record.Host, error) {
	if h, found := cached(&s.cache, id, committed.getHost); found {
		return &h, nil
	}
	return s.Get(ctx, id)
}

// Evict has the next GetCached read the database.
func (s Hosts) Evict(id string) { s.cache.evict(Change{Hosts: []string{id}}) }

// GetCached is GetAll, with the same staleness as Hosts.GetCached.
func (s Tasks) GetCached(ctx context.Context, ids []string) ([]record.Task, error) {
	return cachedOrLoaded(ctx, &s.cache, s.tasks, ids, committed.getTask)
}

// GetAllCached is GetCached for those of the hosts that exist.
func (s Hosts) GetAllCached(ctx context.Context, ids []string) ([]record.Host, error) {
	return cachedOrLoaded(ctx, &s.cache, s.hosts, ids, committed.getHost)
}

func cachedOrLoaded[T any](ctx context.Context, c *commitCache, l *loader[T], ids []string, get func(committed) *T) (records []T, err error) {
	var others []string
	for _, id := range ids {
		if value, found := cached(c, id, get); found {
			records = append(records, value)
		} else {
			others = append(others, id)
		}
	}
	read, err := l.all(ctx, others...)
	return append(records, read...), err
}
