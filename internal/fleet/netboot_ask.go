package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// bootHold is well within what firmware waits for an answer.
const bootHold = 5 * time.Second

// While a network-booted machine has an attempt's script, its BootID names that attempt and its LaunchedAt is when
// the script was first handed out. Between attempts BootID is empty, and LaunchedAt is when the last one ended.
func bootKey(task string, attempt int) string { return fmt.Sprintf("%s.%d", task, attempt) }

func handedOut(h *record.Host) (record.Assignment, bool) {
	i := slices.IndexFunc(h.Work, func(a record.Assignment) bool { return bootKey(a.Task, a.Attempt) == h.BootID })
	if i < 0 {
		return record.Assignment{}, false
	}
	return h.Work[i], true
}

// Loadable says why the machine that asks cannot load a boot section.
type Loadable func(model.Boot) error

// AskBoot takes a waiting machine's heartbeat, and returns what it is to boot, or after a while nil.
func (f *Fleet) AskBoot(ctx context.Context, id string, loadable Loadable) (*netboot.Load, error) {
	f.hear(id)
	var load *netboot.Load
	arrived := true
	err := f.waiters.await(ctx, id, func(ctx context.Context) (time.Duration, error) {
		settings, err := f.Settings(ctx)
		if err != nil {
			return 0, err
		}
		h, err := f.store.Host(ctx, id)
		if err != nil {
			return 0, orNoSuch(err, "host", id)
		}
		if needsAnswer(h, settings, arrived) {
			load, err = writeFor(ctx, f, store.Reads{Hosts: []string{id}}, func(c change, load **netboot.Load) (err error) {
				*load, err = asker{change: c, settings: settings, loadable: loadable}.answer(id, arrived)
				return err
			})
		}
		if arrived = false; load != nil {
			return 0, nil
		}
		return min(bootHold, settings.Pool(h.Pool).HeartbeatTimeout.Std()/4), err
	})
	return load, err
}

// needsAnswer spares the database a transaction for a machine that merely goes on waiting.
func needsAnswer(h *record.Host, settings *Settings, arrived bool) bool {
	hasIdleWork := slices.ContainsFunc(h.Pools, func(name string) bool { return len(settings.Pool(name).IdleTasks) > 0 })
	return len(h.Work) > 0 || arrived && (h.State != model.HostRunning || hasIdleWork)
}

type asker struct {
	change
	settings *Settings
	loadable Loadable
}

// answer takes the request as a sign that the machine is in its firmware only on arrival: the machine may have
// dropped a request that was held, and booted since.
func (c asker) answer(id string, arrived bool) (*netboot.Load, error) {
	h := c.Hosts.Get(id)
	if h == nil || h.State == model.HostTerminated {
		return nil, Refuse(Gone, "host %s is terminated", id)
	}
	if !arrived && h.BootID != "" {
		return nil, nil
	}
	for _, a := range slices.Clone(h.Work) {
		if load, settled := c.offer(h, a); !settled {
			return load, nil
		}
	}
	if arrived {
		c.inContact(h, "it asks for a boot script")
		c.promptIdleSubmit(h)
	}
	return nil, nil
}

// offer hands out an attempt, or settles one that is not to be booted. A pause may leave it at neither.
func (c asker) offer(h *record.Host, a record.Assignment) (load *netboot.Load, settled bool) {
	t := c.current(h, a.Task, a.Attempt)
	switch {
	case t == nil:
		c.release(h, a.Task, a.Attempt)
	case a.Stop != "":
		c.endAttempt(t, ending{outcome: model.OutcomeStopped, reason: a.Stop, at: c.Now})
	case t.State == model.TaskRunning:
		if c.Settings().Paused {
			return nil, false
		}
		c.loseBoot(h, t, model.OutcomeLost, "host "+h.ID+" crashed or was reset: it asked for a boot script while the task ran")
	case awaitsRegistration(t):
		return nil, false
	default:
		boot := netboot.Merge(c.settings.Pool(t.Pool).Boot, t.Boot)
		own, err := c.fault(t, boot)
		if err == nil {
			return c.handOut(h, t, boot), false
		}
		if !own {
			// Failing it would use up the retries of the whole backlog, for a mistake in the pool's settings.
			c.holdTask(t, "it cannot be booted: "+err.Error())
			return nil, false
		}
		c.endAttempt(t, ending{outcome: model.OutcomeSetupFailed, reason: "it cannot be booted: " + err.Error(), at: c.Now})
	}
	return nil, true
}

// fault says why a task cannot be booted, and whether that is its own doing.
func (c asker) fault(t *record.Task, boot model.Boot) (own bool, err error) {
	if boot.Kernel == "" {
		return false, errors.Errorf("pool %s no longer has a kernel", t.Pool)
	}
	err = c.loadable(boot)
	if err != nil && t.Boot != nil && c.loadable(model.Boot{}) == nil && c.loadable(*t.Boot) != nil {
		return true, c.loadable(*t.Boot)
	}
	return false, err
}

// handOut changes nothing the second time, so the deadline holds however often the machine asks.
func (c asker) handOut(h *record.Host, t *record.Task, boot model.Boot) *netboot.Load {
	ref := protocol.Ref{Task: t.ID, Attempt: len(t.Attempts)}
	if key := bootKey(ref.Task, ref.Attempt); h.BootID != key {
		h.BootID, h.LaunchedAt = key, c.Now
		c.setBooting(h, fmt.Sprintf("it was given the script for attempt %d of %s", ref.Attempt, t.ID))
	}
	return &netboot.Load{Ref: ref, Boot: boot, Ticket: c.settings.signAttempt(ticketPrefix, BootedAttempt{Host: h.ID, Ref: ref})}
}

func (c change) setBooting(h *record.Host, reason string) {
	c.setHostState(h, model.HostBooting, reason)
	c.Prompt(model.JobReconcile, h.Pool) // for the deadline
}

func (c change) inContact(h *record.Host, reason string) {
	if h.State != model.HostBooting && h.State != model.HostUnreachable {
		return
	}
	if h.JoinedAt.IsZero() {
		h.JoinedAt = c.Now
	}
	c.putInService(h, reason)
}

// failBoot gives up on a machine that has not come up. Only a boot of the pool's own making counts against the
// machine: a task's kernel may be the very thing under test.
func (c change) failBoot(h *record.Host, reason string) {
	if a, ok := handedOut(h); ok {
		if t := c.current(h, a.Task, a.Attempt); t != nil {
			outcome := model.OutcomeHostError
			if t.Boot != nil {
				outcome = model.OutcomeLost
			}
			c.loseBoot(h, t, outcome, "host "+h.ID+" did not boot: "+reason)
		}
	}
	c.lose(h, reason)
}

func (c change) loseBoot(h *record.Host, t *record.Task, outcome model.Outcome, reason string) {
	if outcome == model.OutcomeLost {
		c.blameTemplate(h, t)
	}
	c.endAttempt(t, ending{outcome: outcome, reason: reason, at: c.Now})
}

// blameTemplate backs off idle work that has taken its machine down, or it would do so without end.
func (c change) blameTemplate(h *record.Host, t *record.Task) {
	if i := slices.IndexFunc(h.IdleRuns, func(run model.IdleRun) bool { return run.Task == t.ID }); i >= 0 && !t.Cancelling {
		h.IdleRuns[i].EndedAt = c.Now
		h.IdleRuns[i].Failures++
	}
}
