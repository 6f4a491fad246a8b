package agent

import (
	"context"
	"net/http"
	"time"

	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
)

// leastIdlePoll keeps a server that repeats itself, or does not hold polls open, from spinning the agent.
const leastIdlePoll = 100 * time.Millisecond

// poll takes orders until the agent must end, and returns why.
func (a *agent) poll(ctx context.Context) error {
	prompt, delays := true, newBackoff()
	for ctx.Err() == nil {
		err := a.pollOnce(ctx, prompt)
		if prompt = err != nil; err == nil {
			delays.Reset()
			continue
		}
		if err := a.recover(ctx, err); err != nil {
			return err
		}
		if a.abandoned() {
			return errAbandoned
		}
		pause(ctx, delays.NextBackOff())
	}
	return errors.WithStack(ctx.Err())
}

func (a *agent) pollOnce(ctx context.Context, prompt bool) error {
	a.reread(ctx)
	poll := a.ledger.holdings()
	a.machine.addTo(&poll)
	poll.Prompt, poll.BootID, poll.Capacity = prompt, a.bootID, a.capacity()
	sent := time.Now()
	open, release := a.untilNotice(ctx, poll)
	defer release()
	orders, err := call[protocol.Orders](open, a.server, protocol.PollPath, a.identity.Secret, poll, a.patience.limit(prompt))
	a.patience.learn(orders.HeartbeatTimeout, err)
	if err != nil && open.Err() != nil && ctx.Err() == nil {
		return a.pollOnce(ctx, true) // with the notice
	}
	if err != nil {
		return err
	}
	a.server.regained(ctx)
	if orders.AbandonAfter > 0 {
		a.abandonAfter = orders.AbandonAfter.Std()
	}
	toTell := a.machine.obey(orders, a.options.ChooseZones)
	if news := a.ledger.obey(ctx, orders); !news && !toTell && !prompt {
		pause(ctx, leastIdlePoll-time.Since(sent))
	}
	// New URLs are kept only once they have worked.
	if a.identity.changed {
		if err := a.saveIdentity(); err != nil {
			grip.Warning(ctx, err.Error())
		}
	}
	return nil
}

// recover deals with a failed poll, and returns an error if the agent cannot go on.
func (a *agent) recover(ctx context.Context, cause error) error {
	switch Refusal(cause) {
	case http.StatusGone:
		return errTerminated
	case http.StatusUpgradeRequired:
		return errors.Wrap(cause, "this agent's version is not accepted; its tasks carry on while you install the server's")
	case http.StatusUnauthorized:
		if a.options.Token == "" || (len(a.options.Pools) == 0 && !a.options.Launched) {
			return errors.Wrap(cause, "this machine's credential is not known; to enrol it again, start the agent with --pool and a token in MUSTER_TOKEN")
		}
		a.server.lost(ctx, cause)
		if err := a.join(ctx); err != nil {
			return err
		}
		return a.ledger.resume(ctx, a.identity.Host)
	default:
		a.server.lost(ctx, cause) // a proxy with no server behind it may answer anything
		return nil
	}
}

func (a *agent) abandoned() bool {
	return a.options.Launched && a.abandonAfter > 0 && min(a.server.outage(), a.ledger.idleFor()) >= a.abandonAfter
}
