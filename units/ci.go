package units

import (
	"context"
	"time"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

type (
	ciMatchArgs struct {
		queue.Header `bson:",inline"`
	}
	ciRegisterArgs struct {
		queue.Header `bson:",inline"`
	}
	ciSyncArgs struct {
		queue.Header `bson:",inline"`
	}
)

// registerCI adds three jobs for each CI system. Package ci has what they do.
func registerCI(u *Units, deps Deps) {
	for _, system := range deps.CI {
		name := system.Name()
		register(u, definition[ciMatchArgs]{
			Kind:   queue.Kind{Name: ci.MatchJob(name), Queue: queue.Control, TimeLimit: time.Minute, Attempts: 2},
			timing: timing{every: 15 * time.Second, minGap: 100 * time.Millisecond, delay: 250 * time.Millisecond, configured: system.Configured},
			run: func(ctx context.Context, _ ciMatchArgs, dryRun bool) (model.JobResult, error) {
				return system.Match(ctx, dryRun, func() { u.runSoon(ci.RegisterJob(name), "") })
			},
		})
		register(u, definition[ciRegisterArgs]{
			// One attempt is enough: after a failure its result says when to run again.
			Kind:   queue.Kind{Name: ci.RegisterJob(name), Queue: queue.Provider, TimeLimit: 2 * time.Minute, Attempts: 1},
			timing: timing{every: time.Minute, minGap: 50 * time.Millisecond, configured: system.Configured},
			run: func(ctx context.Context, _ ciRegisterArgs, dryRun bool) (model.JobResult, error) {
				return system.Register(ctx, dryRun)
			},
		})
		register(u, definition[ciSyncArgs]{
			Kind:   queue.Kind{Name: ci.SyncJob(name), Queue: queue.Provider, TimeLimit: 10 * time.Minute, Attempts: 1},
			timing: timing{every: time.Minute, configured: system.Configured},
			run: func(ctx context.Context, _ ciSyncArgs, dryRun bool) (model.JobResult, error) {
				return system.Sync(ctx, dryRun)
			},
		})
	}
}
