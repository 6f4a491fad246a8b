package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// settlingWait is how long a poll is held while the server waits to hear that old work has gone.
const settlingWait = 250 * time.Millisecond

// OpenPoll is a poll that has been taken in, and must be finished.
type OpenPoll struct {
	watch  *watch
	orders *protocol.Orders
}

// Waits reports whether there are no orders yet.
func (p *OpenPoll) Waits() bool { return p.watch.waits() }

// Finish returns the agent's orders, waiting for some if there are none.
func (p *OpenPoll) Finish(ctx context.Context) (protocol.Orders, error) {
	err := p.watch.finish(ctx)
	return *p.orders, err
}

// Poll is BeginPoll and Finish.
func (f *Fleet) Poll(ctx context.Context, id string, poll protocol.Poll) (protocol.Orders, error) {
	open, err := f.BeginPoll(ctx, id, poll)
	if err != nil {
		return protocol.Orders{}, err
	}
	return open.Finish(ctx)
}

// BeginPoll takes an agent's heartbeat, and what it says of itself.
func (f *Fleet) BeginPoll(ctx context.Context, id string, poll protocol.Poll) (*OpenPoll, error) {
	f.hear(id)
	if err := checkReport(poll.Report); err != nil {
		return nil, err
	}
	if poll.Prompt {
		// An agent that has just started no longer knows what it has finished, and would run it again on a stale order.
		f.store.ForgetHost(id)
	}
	var orders protocol.Orders
	arrived := true
	watch := f.waiters.begin(ctx, id, func(ctx context.Context) (time.Duration, error) {
		settings, err := f.Settings(ctx)
		if err != nil {
			return 0, err
		}
		h, err := f.store.RecentHost(ctx, id)
		if err != nil {
			return 0, orNoSuch(err, "host", id)
		}
		if h.State == model.HostTerminated {
			return 0, errTerminated(h)
		}
		orders = protocol.Orders{}
		// What the poll says of the agent is true only on its arrival.
		if arrived && !inStep(h, poll, settings.Paused) {
			if h, orders.Stop, err = f.catchUp(ctx, id, poll); err != nil {
				return 0, err
			}
		}
		arrived = false
		if h, err = f.prepareStarts(ctx, h); err != nil {
			return 0, err
		}
		if err := f.addOrders(ctx, &orders, h, poll, settings); err != nil {
			return 0, err
		}
		return pollWait(&orders, h, poll, settings.Pool(h.Pool)), nil
	})
	return &OpenPoll{watch: watch, orders: &orders}, nil
}

func pollWait(orders *protocol.Orders, h *record.Host, poll protocol.Poll, pool *model.Pool) time.Duration {
	switch {
	case poll.Prompt || len(orders.Start)+len(orders.Stop)+len(orders.Leave)+len(orders.Missing)+len(orders.Remap)+len(orders.Choose) > 0:
		return 0
	case h.State == model.HostUnreachable:
		return settlingWait
	default:
		return protocol.PollWait(pool.HeartbeatTimeout)
	}
}

// addOrders adds what the host's record asks for and the poll shows has not been done.
func (f *Fleet) addOrders(ctx context.Context, orders *protocol.Orders, h *record.Host, poll protocol.Poll, settings *Settings) error {
	orders.AbandonAfter, orders.HeartbeatTimeout = settings.Pool(h.Pool).AbandonAfter, settings.Pool(h.Pool).HeartbeatTimeout
	addZoneOrders(orders, h, poll, settings)
	for _, id := range groupsToLeave(h, poll) {
		orders.Leave = append(orders.Leave, protocol.Leave{Group: id})
	}
	var absent []record.Assignment
	for _, a := range h.Work {
		i := heldIndex(poll, a)
		if i < 0 {
			absent = append(absent, a)
		} else if a.Stop != "" && !poll.Held[i].Stopping {
			orders.Stop = append(orders.Stop, protocol.Stop{Ref: poll.Held[i].Ref, Reason: a.Stop})
		}
	}
	// A reboot that has not been recorded, because the fleet is paused, leaves it unknown what has run.
	if absent = startable(h, absent); len(absent) == 0 || h.BootID != poll.BootID {
		return nil
	}
	return f.addStarts(ctx, orders, absent, settings)
}

func heldIndex(poll protocol.Poll, a record.Assignment) int {
	return slices.IndexFunc(poll.Held, func(held protocol.Held) bool { return held.Task == a.Task && held.Attempt == a.Attempt })
}

func groupsToLeave(h *record.Host, poll protocol.Poll) []string {
	var leave []string
	for _, g := range h.Groups {
		if !g.LeavingAt.IsZero() {
			leave = append(leave, g.ID)
		}
	}
	// A group that the record lacks may belong to work that the record lacks too.
	if !slices.ContainsFunc(h.Work, func(a record.Assignment) bool { return a.Unrecorded }) {
		for _, id := range poll.Groups {
			if groupIndex(h, id) < 0 {
				leave = append(leave, id)
			}
		}
	}
	return slices.DeleteFunc(leave, func(id string) bool { return slices.Contains(poll.Leaving, id) })
}

// addStarts hands over the attempts that the agent does not hold, unless it once did or they are no longer wanted.
func (f *Fleet) addStarts(ctx context.Context, orders *protocol.Orders, absent []record.Assignment, settings *Settings) error {
	var taskIDs, groupIDs []string
	for _, a := range absent {
		taskIDs = append(taskIDs, a.Task)
		if a.Group != "" {
			groupIDs = append(groupIDs, a.Group)
		}
	}
	tasks, err := f.store.RecentTasks(ctx, taskIDs)
	if err != nil {
		return err
	}
	groups, err := f.agentGroups(ctx, groupIDs)
	if err != nil {
		return err
	}
	for _, a := range absent {
		ref := protocol.Ref{Task: a.Task, Attempt: a.Attempt}
		i := slices.IndexFunc(tasks, func(t record.Task) bool { return t.ID == a.Task && len(t.Attempts) == a.Attempt })
		switch {
		case a.Stop != "" || a.Unrecorded:
			orders.Missing = append(orders.Missing, ref)
		case i >= 0 && tasks[i].State == model.TaskAssigned && !awaitsRegistration(&tasks[i]):
			start := newStart(&tasks[i], settings.Pool(tasks[i].Pool), groups[a.Group])
			start.Pin, start.Zones, start.Version, start.Params = a.Pin, a.Zones, a.Runtime.Version, a.Runtime.Params
			orders.Start = append(orders.Start, start)
		case i >= 0 && tasks[i].State == model.TaskRunning && !settings.Paused:
			orders.Missing = append(orders.Missing, ref)
		}
	}
	return nil
}

func (f *Fleet) agentGroups(ctx context.Context, ids []string) (map[string]*protocol.Group, error) {
	stored, err := f.store.Groups(ctx, ids)
	groups := make(map[string]*protocol.Group, len(stored))
	for _, g := range stored {
		groups[g.ID] = &protocol.Group{ID: g.ID, Name: g.Spec.Name, Setup: g.Spec.Setup, Teardown: g.Spec.Teardown}
	}
	return groups, err
}

func newStart(t *record.Task, pool *model.Pool, group *protocol.Group) protocol.Start {
	return protocol.Start{
		Ref:  protocol.Ref{Task: t.ID, Attempt: len(t.Attempts)},
		Name: t.Name, Pool: t.Pool, User: t.User, Command: t.Command, Env: t.Env, Resources: t.Resources,
		Timeout: t.Timeout, KillGrace: pool.KillGrace, MaxOutput: pool.MaxOutput, Group: group,
	}
}
