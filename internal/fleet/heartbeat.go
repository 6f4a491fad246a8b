package fleet

import (
	"context"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"

	"github.com/musterfleet/muster/internal/store"
)

const (
	heartbeatFlush = time.Second
	// A server that could not store heartbeats for this long counts as having been down.
	serviceBreak = 4 * time.Second
)

func (f *Fleet) hear(host string) {
	f.heardMutex.Lock()
	defer f.heardMutex.Unlock()
	f.heard[host] = time.Now()
}

// RunHeartbeats stores, until the context ends, what this server hears and that it is there to hear it.
func (f *Fleet) RunHeartbeats(ctx context.Context, server store.Server) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeatFlush):
		}
		err := f.FlushHeartbeats(ctx, &server)
		grip.WarningWhen(ctx, err != nil && ctx.Err() == nil, message.WrapError(err, message.Fields{"message": "could not store heartbeats"}))
	}
}

// FlushHeartbeats stores the heartbeats since the last flush, and moves the server's span of service on.
func (f *Fleet) FlushHeartbeats(ctx context.Context, server *store.Server) error {
	ctx, cancel := context.WithTimeout(ctx, serviceBreak)
	defer cancel()
	f.heardMutex.Lock()
	heard := f.heard
	f.heard = map[string]time.Time{}
	f.heardMutex.Unlock()

	next := *server
	// The wall clock, unlike the monotonic one, goes on while a machine sleeps.
	if next.Seen = time.Now().Round(0); next.Seen.Sub(server.Seen) > serviceBreak {
		next.UpSince = next.Seen
	}
	if err := f.store.SaveHeartbeats(ctx, heard, next); err != nil {
		// What was heard is gone, so this counts as a break however short it was.
		server.Seen = time.Time{}
		return err
	}
	*server = next
	return nil
}

// serviceSpan returns a recent time during which some server was always taking heartbeats. servers has the last seen
// first.
func serviceSpan(servers []store.Server) (since, until time.Time) {
	for i, server := range servers {
		if i == 0 {
			since, until = server.UpSince, server.Seen
		} else if !server.Seen.Before(since) && server.UpSince.Before(since) {
			since = server.UpSince
		}
	}
	return since, until
}
