package units

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/units/queue"
)

const maxRest = 10 * time.Second

// prompter enqueues jobs for events and timers. It keeps only the earliest time for each job and pool, since that
// run names the next. What it holds dies with the process, and the intervals make up for it.
type prompter struct {
	mutex   sync.Mutex
	alarms  map[store.Prompt]*alarm
	ctx     context.Context
	cancel  context.CancelFunc
	enqueue func(context.Context, queue.Request) error
}

type alarm struct {
	timer  *time.Timer // nil unless set
	due    time.Time
	rang   time.Time
	rested time.Time
}

func (p *prompter) start(ctx context.Context, enqueue func(context.Context, queue.Request) error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.enqueue = enqueue
}

func (p *prompter) stop() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.cancel != nil {
		p.cancel()
	}
}

// soon enqueues at once, or when the job has rested, so that a burst of events causes few runs.
func (p *prompter) soon(prompt store.Prompt, rest time.Duration) { p.after(prompt, 0, rest) }

// after is soon, but not before the delay.
func (p *prompter) after(prompt store.Prompt, delay, rest time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	a := p.alarm(prompt)
	due := slices.MaxFunc([]time.Time{time.Now().Add(delay), a.rang.Add(rest), a.rested}, time.Time.Compare)
	p.set(prompt, due, "a change in the pool")
}

func (p *prompter) at(prompt store.Prompt, due time.Time, cause string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.set(prompt, due, cause)
}

// rest keeps events from causing a run for a while.
func (p *prompter) rest(prompt store.Prompt, d time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.alarm(prompt).rested = time.Now().Add(min(d, maxRest))
}

func (p *prompter) alarm(prompt store.Prompt) *alarm {
	if p.alarms == nil {
		p.alarms = map[store.Prompt]*alarm{}
	}
	if p.alarms[prompt] == nil {
		p.alarms[prompt] = &alarm{}
	}
	return p.alarms[prompt]
}

func (p *prompter) set(prompt store.Prompt, due time.Time, cause string) {
	a := p.alarm(prompt)
	// A timer that cannot be stopped is about to enqueue, which serves this call too.
	if p.ctx == nil || a.timer != nil && (!due.Before(a.due) || !a.timer.Stop()) {
		return
	}
	a.due = due
	a.timer = time.AfterFunc(time.Until(due), func() {
		p.mutex.Lock()
		a.timer, a.rang = nil, time.Now()
		p.mutex.Unlock()
		if p.ctx.Err() != nil {
			return
		}
		err := p.enqueue(p.ctx, queue.Request{Type: prompt.Job, Pool: prompt.Pool, Cause: cause})
		grip.WarningWhen(p.ctx, err != nil && p.ctx.Err() == nil,
			message.WrapError(err, message.Fields{"message": "could not enqueue a job; it will run on its interval", "job": prompt.Job, "pool": prompt.Pool}))
	})
}
