package dispatch

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/scheduler"
)

const (
	// maxNamed bounds the ids that are kept to be read again. Past it, the pool is read afresh.
	maxNamed = 2000
	// maxLaneFront bounds how much of one lane is in memory.
	maxLaneFront = 2 * batchSize
)

// changes is what commits have outdated in a pool's cache.
type changes struct {
	all          bool
	queue, hosts []string
}

func (c *changes) add(changed store.PoolChange) {
	c.merge(changes{queue: changed.Queue, hosts: changed.Hosts})
}

func (c *changes) merge(more changes) {
	if c.all || more.all || len(c.queue)+len(c.hosts)+len(more.queue)+len(more.hosts) > maxNamed {
		*c = changes{all: true}
	} else {
		c.queue, c.hosts = append(c.queue, more.queue...), append(c.hosts, more.hosts...)
	}
}

// cache is the front of a pool's lanes, and its hosts that have room. Each is nil until it is read.
type cache struct {
	name            string
	lanes           map[string]*scheduler.Lane
	hosts           map[string]*record.Host
	stale           changes
	expires, usedAt time.Time
}

func (r *round) refreshLanes(ctx context.Context, c *cache) error {
	if began := r.clock.Now(); c.stale.all || began.After(c.expires) {
		lanes, err := r.fleet.Snapshots.Lanes(ctx, r.settings, c.name)
		// A queue that is slow to read is read afresh less often.
		c.expires = r.clock.Now().Add(min(interval+20*r.clock.Since(began), time.Minute))
		c.lanes, c.hosts, c.stale = make(map[string]*scheduler.Lane, len(lanes)), nil, changes{}
		for i := range lanes {
			c.lanes[lanes[i].Key] = &lanes[i]
		}
		return err
	}
	if named := c.stale.queue; len(named) > 0 {
		queued, err := r.db.Queue.Among(ctx, named)
		if err != nil {
			return err
		}
		c.stale.queue = nil
		c.remove(named)
		for i, task := range r.settings.Waiting(queued) {
			c.insert(queued[i].Lane, task)
		}
	}
	r.addOpenQueue(c)
	for key, lane := range c.lanes {
		if len(lane.Tasks) == 0 {
			if err := r.deepen(ctx, c, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// remove leaves a lane that may have more in the database in place, though empty.
func (c *cache) remove(ids []string) {
	gone := make(map[string]bool, len(ids))
	for _, id := range ids {
		gone[id] = true
	}
	for key, lane := range c.lanes {
		if lane.Tasks = slices.DeleteFunc(lane.Tasks, func(t scheduler.Task) bool { return gone[t.ID] }); len(lane.Tasks) == 0 && !lane.More {
			delete(c.lanes, key)
		}
	}
}

// insert passes over a task that is behind the part of its lane that has been read.
func (c *cache) insert(key string, task scheduler.Task) {
	if c.lanes[key] == nil {
		c.lanes[key] = &scheduler.Lane{Key: key}
	}
	lane := c.lanes[key]
	at, _ := slices.BinarySearchFunc(lane.Tasks, task.ID, func(t scheduler.Task, id string) int { return strings.Compare(t.ID, id) })
	if at == len(lane.Tasks) && lane.More {
		return
	}
	if lane.Tasks = slices.Insert(lane.Tasks, at, task); len(lane.Tasks) > maxLaneFront {
		lane.Tasks, lane.More = lane.Tasks[:maxLaneFront], true
	}
}

// deepen reads further into a lane.
func (r *round) deepen(ctx context.Context, c *cache, key string) error {
	lane := c.lanes[key]
	depth := min(max(8*len(lane.Tasks), 64), maxLaneFront)
	if r.inline != nil {
		// The query still finds what the open transaction has taken from the lane, which could be all that is new.
		depth += len(r.inline.changed.Queue)
	}
	front, err := r.db.Queue.LaneFront(ctx, c.name, key, depth)
	if lane.Tasks, lane.More = r.settings.Waiting(front), len(front) == depth; len(front) == 0 {
		delete(c.lanes, key)
	}
	r.addOpenQueue(c)
	return err
}

func (r *round) refreshHosts(ctx context.Context, c *cache) (err error) {
	var hosts []record.Host
	named := slices.Compact(slices.Sorted(slices.Values(c.stale.hosts)))
	if c.stale.hosts = nil; c.hosts == nil {
		c.hosts = map[string]*record.Host{}
		hosts, err = r.db.Hosts.WithRoom(ctx, c.name)
	} else {
		hosts, err = r.db.Hosts.GetAllCached(ctx, named)
	}
	for _, id := range named {
		delete(c.hosts, id)
	}
	for _, h := range hosts {
		c.setHost(&h)
	}
	r.addOpenHosts(c)
	return err
}

func (c *cache) setHost(h *record.Host) {
	if delete(c.hosts, h.ID); h.Up() && h.Serves(c.name) && h.Available().CPUs > 0 {
		c.hosts[h.ID] = h
	}
}
