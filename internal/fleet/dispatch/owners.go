package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/musterfleet/muster/internal/store"
)

// ownerTimeout is how long a server may go without storing its heartbeats, which it does each second, before the others
// take over its pools.
const ownerTimeout = 2500 * time.Millisecond

// owners shares the pools out over the servers that are up, by rendezvous hashing. Every server reaches the same answer
// from the same list, so nothing more is stored, and a server that comes or goes moves only its own share.
type owners struct {
	self    string
	servers interface {
		All(context.Context) ([]store.Server, error)
	}
	clock  clockwork.Clock
	others []string
	readAt time.Time
}

func (o *owners) refresh(ctx context.Context) error {
	if o.self == "" || o.clock.Since(o.readAt) < retryAfter {
		return nil
	}
	servers, err := o.servers.All(ctx)
	if err == nil {
		o.others, o.readAt = rivals(servers, o.self), o.clock.Now()
	}
	return err
}

// rivals returns the other servers that are up. It compares their times with this server's own record and not with the
// clock, so that an outage of the database makes none look dead. One that has not been seen since this one started is
// most likely this one's last run, and is not waited for.
func rivals(servers []store.Server, self string) (others []string) {
	i := slices.IndexFunc(servers, func(s store.Server) bool { return s.ID == self })
	for _, s := range servers {
		if i >= 0 && s.ID != self && s.Seen.After(servers[i].UpSince) && servers[i].Seen.Sub(s.Seen) < ownerTimeout {
			others = append(others, s.ID)
		}
	}
	return others
}

func (o *owners) owns(pool string) bool {
	score := func(server string) string { return store.Hash(server + "/" + pool) }
	return !slices.ContainsFunc(o.others, func(other string) bool { return score(other) > score(o.self) })
}
