package mongod

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
)

const (
	minRestartDelay = 100 * time.Millisecond
	maxRestartDelay = 15 * time.Second
	// stableRun is how long mongod must last for its earlier deaths to be forgotten.
	stableRun    = time.Minute
	trimInterval = 5 * time.Second
)

// supervise keeps mongod running until ctx ends, and returns the latest process.
// Restarts keep the port, and wait for it if need be, because clients hold the URI.
func (s *Server) supervise(ctx context.Context, current *process) *process {
	delays := backoff.ExponentialBackOff{InitialInterval: minRestartDelay, Multiplier: 2, MaxInterval: maxRestartDelay}
	for {
		began := time.Now()
		if !watch(ctx, current) {
			return current
		}
		if time.Since(began) > stableRun {
			delays.Reset()
		}
		for err := current.failure(); err != nil; {
			delay := delays.NextBackOff()
			grip.Error(ctx, message.WrapError(err, message.Fields{"message": "MongoDB is down", "restart_in": delay.String()}))
			if sleep(ctx, delay) != nil {
				return current
			}
			var next *process
			if next, err = s.launch(ctx); err == nil {
				current = next
			}
			if ctx.Err() != nil {
				return current
			}
		}
		grip.Info(ctx, "MongoDB is running again")
	}
}

// watch trims a process's log until the process dies or ctx ends, and reports whether it died.
func watch(ctx context.Context, p *process) bool {
	ticker := time.NewTicker(trimInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return false
		case <-p.life.Done():
			return true
		case <-ticker.C:
			grip.Warning(ctx, message.WrapError(trimLog(p.log.path), message.Fields{"message": "cannot trim mongod's log"}))
			if fileSize(p.log.path) < p.log.offset {
				p.log.offset = 0
			}
		}
	}
}
