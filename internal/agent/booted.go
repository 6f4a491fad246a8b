package agent

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
)

// booted is the agent of a network-booted machine, which has one attempt and no credential beyond it.
type booted struct {
	*agent
	task protocol.BootTask
}

// RunBooted runs the task of a boot archive, and returns nil once the server has ended its attempt. The cgroup
// is one that the machine's init has given to the agent, if any.
func RunBooted(ctx context.Context, task protocol.BootTask, dir, cgroup string) error {
	server, err := newConnection([]string{task.URL}, task.CA)
	if err != nil {
		return err
	}
	b := booted{task: task, agent: &agent{dir: dataDir(dir), server: server, identity: identity{Secret: task.Credential, Host: task.Host}}}
	if err := b.survey(ctx, cgroup); err != nil {
		return err
	}
	lock, err := b.dir.acquire()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err = b.work(ctx); !attemptOver(err) {
		return err
	}
	return b.dir.clear(ctx)
}

func (b booted) survey(ctx context.Context, cgroup string) (err error) {
	if err := b.options.completePlacement(); err != nil {
		return err
	}
	if b.enforcement, err = findEnforcement(ctx, b.options); err != nil {
		return err
	}
	b.enforcement.tryCgroup(ctx, cgroup)
	return b.describe()
}

func attemptOver(err error) bool {
	return Refusal(err) == http.StatusGone || Refusal(err) == http.StatusUnauthorized
}

func (b booted) work(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	defer loops.Wait()
	defer cancel()

	if err := b.openLedger(ctx); err != nil {
		return err
	}
	if err := b.ledger.resume(ctx, b.task.Host); err != nil {
		return err
	}
	loops.Go(func() { b.ledger.follow(ctx) })
	loops.Go(func() { newReporter(b.ledger, b.server, b.task.Credential).run(ctx) })
	err := b.begin(ctx)
	if err == nil {
		err = b.insist(ctx, func(again bool) error { return b.pollUntilFailure(ctx, again) })
	}
	if attemptOver(err) {
		b.ledger.stopAll(ctx, "its attempt has ended")
	}
	return err
}

func (b booted) pollUntilFailure(ctx context.Context, prompt bool) (err error) {
	for ; err == nil; prompt = false {
		err = b.pollOnce(ctx, prompt)
	}
	return err
}

// begin runs the task only once the server has stored its start. A machine that asks for a script is given the same
// attempt until then, so a task that crashed it any sooner would run twice.
func (b booted) begin(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, b.task.BootTimeout.Std())
	defer cancel()
	orders, err := b.firstOrders(limited)
	if err == nil && len(orders.Start) > 0 {
		// The parameters may have changed since the archive was made.
		start := b.task.Start
		start.Version, start.Params = orders.Start[0].Version, orders.Start[0].Params
		orders.Start = []protocol.Start{start}
		err = b.insist(limited, func(bool) error { return b.reportStart(limited) })
	}
	if err != nil {
		return errors.Wrap(err, "reporting the start")
	}
	grip.InfoWhen(ctx, len(orders.Start) > 0, "running task "+b.task.Start.Task)
	b.ledger.obey(ctx, orders)
	return nil
}

// firstOrders waits for some, since the start is held back until the task's plug-ins have answered.
func (b booted) firstOrders(ctx context.Context) (orders protocol.Orders, err error) {
	poll := b.ledger.holdings()
	for poll.Prompt = true; ; poll.Prompt = false {
		err = b.insist(ctx, func(bool) (err error) {
			limit := requestLimit
			if !poll.Prompt {
				limit += protocol.MaxPollWait
			}
			orders, err = call[protocol.Orders](ctx, b.server, protocol.PollPath, b.task.Credential, poll, limit)
			return err
		})
		if err != nil || len(poll.Held)+len(orders.Start)+len(orders.Stop)+len(orders.Missing) > 0 {
			return orders, err
		}
		pause(ctx, leastIdlePoll)
	}
}

func (b booted) reportStart(ctx context.Context) error {
	now := time.Now()
	report := protocol.Report{SentAt: now, Attempts: []protocol.Progress{{Ref: b.task.Start.Ref, StartedAt: now}}}
	acks, err := call[protocol.Acks](ctx, b.server, protocol.ReportPath, b.task.Credential, report, requestLimit)
	switch {
	case err != nil:
		return err
	case len(acks.Attempts) != 1:
		return errors.New("the server did not acknowledge the start")
	case acks.Attempts[0].Refused != "":
		return &statusError{status: http.StatusGone, text: acks.Attempts[0].Refused}
	}
	return nil
}

// insist repeats a call until it succeeds, or the server refuses this attempt or this version of the agent. It returns
// the call's last error, which says more than the end of ctx does.
func (b booted) insist(ctx context.Context, try func(again bool) error) (last error) {
	_, _ = retry(ctx, func() (none struct{}, _ error) {
		last = try(last != nil)
		if last == nil || attemptOver(last) || Refusal(last) == http.StatusUpgradeRequired {
			return none, nil
		}
		b.server.lost(ctx, last)
		return none, last
	})
	return last
}
