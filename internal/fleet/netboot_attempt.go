package fleet

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Both are signed rather than stored, so that asking again gives the same script and archive.
const (
	ticketPrefix  = "mk_" // fetches an attempt's files, until it starts
	attemptPrefix = "ma_" // polls and reports for an attempt, until it ends
)

// RoleAttempt is the role of a network-booted agent's credential.
const RoleAttempt model.Role = "attempt"

// BootedAttempt is all that such a credential reaches.
type BootedAttempt struct {
	Host string
	protocol.Ref
}

func (b BootedAttempt) claim() string { return fmt.Sprintf("%s.%s.%d", b.Host, b.Task, b.Attempt) }

// AttemptOf reads the User of a Caller whose role is RoleAttempt.
func AttemptOf(claim string) BootedAttempt {
	host, rest, _ := strings.Cut(claim, ".")
	task, rest, _ := strings.Cut(rest, ".")
	number, _, _ := strings.Cut(rest, ".")
	attempt, _ := strconv.Atoi(number) // no attempt has the number 0
	return BootedAttempt{Host: host, Ref: protocol.Ref{Task: task, Attempt: attempt}}
}

func (s *Settings) signAttempt(prefix string, b BootedAttempt) string {
	mac := hmac.New(sha256.New, []byte(s.Key))
	claim := prefix + b.claim() + "."
	mac.Write([]byte(claim))
	return claim + hex.EncodeToString(mac.Sum(nil)[:16])
}

// openAttempt checks a ticket or credential, and that its attempt is the one that its machine has.
func (f *Fleet) openAttempt(ctx context.Context, settings *Settings, prefix, secret string) (BootedAttempt, *record.Host, error) {
	b := AttemptOf(strings.TrimPrefix(secret, prefix))
	if !hmac.Equal([]byte(secret), []byte(settings.signAttempt(prefix, b))) {
		return b, nil, Refuse(Unauthenticated, "this is not the credential of an attempt: ask for a boot script")
	}
	h, err := f.store.Host(ctx, b.Host)
	if errors.Is(err, store.ErrNotFound) || err == nil && h.BootID != bootKey(b.Task, b.Attempt) {
		return b, nil, errAttemptEnded(b)
	}
	return b, h, err
}

func errAttemptEnded(b BootedAttempt) error {
	return Refuse(Gone, "attempt %d of %s has ended, and its credential with it", b.Attempt, b.Task)
}

// BootOrder is what a ticket lets a machine fetch.
type BootOrder struct {
	Task   protocol.BootTask // without the server's address
	Boot   model.Boot
	Labels model.Labels
}

// RedeemTicket changes nothing. A ticket dies when its attempt starts, since the task may be able to read it.
func (f *Fleet) RedeemTicket(ctx context.Context, ticket string) (BootOrder, error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return BootOrder{}, err
	}
	b, h, err := f.openAttempt(ctx, settings, ticketPrefix, ticket)
	if err != nil {
		return BootOrder{}, err
	}
	t, err := f.store.Task(ctx, b.Task)
	if err != nil {
		return BootOrder{}, orNoSuch(err, "task", b.Task)
	}
	if t.State != model.TaskAssigned || len(t.Attempts) != b.Attempt {
		return BootOrder{}, Refuse(Gone, "attempt %d of %s has been booted already: ask for a new boot script", b.Attempt, b.Task)
	}
	pool := settings.Pool(t.Pool)
	task := protocol.BootTask{
		Credential: settings.signAttempt(attemptPrefix, b), Host: h.ID, MAC: h.MAC,
		BootTimeout: settings.Pool(h.Pool).BootTimeout, Start: newStart(t, pool, nil),
	}
	if i := h.WorkIndex(b.Task, b.Attempt); i >= 0 {
		task.Start.Version, task.Start.Params = h.Work[i].Runtime.Version, h.Work[i].Runtime.Params
	}
	return BootOrder{Task: task, Boot: netboot.Merge(pool.Boot, t.Boot), Labels: h.Labels}, nil
}

// PollBooted is Poll for a network-booted agent, which is told nothing of the task that may wait behind its own.
func (f *Fleet) PollBooted(ctx context.Context, b BootedAttempt, poll protocol.Poll) (protocol.Orders, error) {
	f.hear(b.Host)
	var orders protocol.Orders
	err := f.waiters.await(ctx, b.Host, func(ctx context.Context) (time.Duration, error) {
		settings, err := f.Settings(ctx)
		if err != nil {
			return 0, err
		}
		h, err := f.store.Host(ctx, b.Host)
		if err != nil {
			return 0, orNoSuch(err, "host", b.Host)
		}
		i := h.WorkIndex(b.Task, b.Attempt)
		if i < 0 {
			return 0, errAttemptEnded(b)
		}
		orders = protocol.Orders{}
		own := protocol.Poll{Prompt: poll.Prompt, Held: poll.Held, BootID: h.BootID}
		h.Work = h.Work[i : i+1]
		if err := f.addOrders(ctx, &orders, h, own, settings); err != nil {
			return 0, err
		}
		return pollWait(&orders, h, own, settings.Pool(h.Pool)), nil
	})
	return orders, err
}

// ReportBooted is Report for a network-booted agent.
func (f *Fleet) ReportBooted(ctx context.Context, b BootedAttempt, report protocol.Report) (protocol.Acks, error) {
	if len(report.Left) > 0 || slices.ContainsFunc(report.Attempts, func(p protocol.Progress) bool { return p.Ref != b.Ref }) {
		return protocol.Acks{}, Refuse(Forbidden, "this credential reports only on attempt %d of %s", b.Attempt, b.Task)
	}
	return f.Report(ctx, b.Host, report)
}

// followBoot moves a network-booted machine on after a report, before which it had the attempt named by booted.
func (c change) followBoot(h *record.Host, booted string) {
	if a, ok := handedOut(h); ok {
		if t := c.current(h, a.Task, a.Attempt); t != nil && t.State == model.TaskRunning {
			c.inContact(h, "its agent has started "+t.ID)
		}
	} else if booted != "" && h.State.Up() {
		c.setBooting(h, "its task has ended, and it reboots")
	}
}
