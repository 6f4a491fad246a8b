package scheduler

import (
	"fmt"
	"math"
	"time"

	"github.com/musterfleet/muster/internal/words"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/forecast"
)

// Observe updates s.Forecast from the snapshot, and reports whether it changed and must be stored. Call it before
// Allocate. It does nothing unless the pool's policy is forecast.
func Observe(s *Snapshot) bool {
	return s.Pool.Policy == model.PolicyForecast && s.Forecast.Observe(new(s.forecastInput()))
}

func (s *Snapshot) forecastInput() forecast.Input {
	return forecast.Input{Now: s.Now, Pool: &s.Pool, Hosts: s.Hosts, Queue: forecastQueue{s}, RunTimes: s.RunTimes}
}

// forecastQueue presents a snapshot's queue as a forecast.Queue.
type forecastQueue struct{ s *Snapshot }

func (q forecastQueue) Len() int { return len(q.s.Queue) }

func (q forecastQueue) At(i int) forecast.Task {
	task := &q.s.Queue[i]
	return forecast.Task{Name: task.Name, ReadyAt: task.ReadyAt, Slots: forecast.SlotsOf(task.Resources, &q.s.Pool)}
}

// forecastPolicy turns the predictions of package forecast into demand.
type forecastPolicy struct {
	outlook        forecast.Outlook
	forDependents  int     // slots for blocked tasks that will soon be ready
	queued, served float64 // slots waiting, and those of them that get room
}

func (f *forecastPolicy) want(s *Snapshot, d *demand) {
	if s.Forecast != nil && !s.Deleting {
		f.outlook = s.Forecast.Outlook
	}
	in := s.forecastInput()
	if s.Pool.SingleUse {
		f.served = math.MaxInt32 // no busy host will ever take another task
	} else if len(s.Queue) > 0 {
		f.queued, f.served = s.Forecast.QueueSlots(&in)
	}
	var ahead float64
	if f.outlook.Launch > 0 {
		ahead = float64(f.outlook.Launch) - runningSlots(s)
	}
	taken := wantFront(s, d, max(f.served, ahead))
	f.forDependents = s.Forecast.DependentSlots(&in, s.Dependents)
	d.spare = max(int(ahead-taken+roundingSlack), f.forDependents)
	d.keep = f.outlook.Keep
}

func runningSlots(s *Snapshot) (slots float64) {
	for i := range s.Hosts {
		for j := range s.Hosts[i].Work {
			slots += forecast.SlotsOf(s.Hosts[i].Work[j].Resources, &s.Pool)
		}
	}
	return slots
}

// wantFront marks so many slots at the front of the queue as wanted, and returns the slots marked. It also marks every
// task that has waited twice its patience, so that a wrong forecast starves no task.
func wantFront(s *Snapshot, d *demand, slots float64) (taken float64) {
	overdue := s.Now.Add(-time.Duration(2 * s.Forecast.Patience(&s.Pool) * float64(time.Second)))
	for _, batch := range d.batches {
		batch.wanted = min(len(batch.tasks), max(int(math.Ceil((slots-taken)/batch.class.slots-roundingSlack)), 0))
		for i := batch.wanted; i < len(batch.tasks); i++ {
			if batch.tasks[i].ReadyAt.Before(overdue) {
				batch.wanted = i + 1
			}
		}
		taken += float64(batch.wanted) * batch.class.slots
	}
	return taken
}

func describeBoot(state *forecast.State) string {
	if state == nil || state.Boot == 0 {
		return "an assumed boot of " + words.Span(state.BootTime())
	}
	return "a boot of " + words.Span(state.Boot)
}

func (f *forecastPolicy) orderReason(s *Snapshot, tasks int) string {
	return fmt.Sprintf("%s would wait too long for a busy host: at wait_price %g, %s is worth a wait of %s",
		words.Count(tasks, "ready task"), s.Pool.WaitPrice, describeBoot(s.Forecast), words.Span(time.Duration(s.Forecast.Patience(&s.Pool)*float64(time.Second))))
}

func (f *forecastPolicy) spareReason(s *Snapshot, short int) string {
	if f.forDependents > 0 {
		return fmt.Sprintf("blocked tasks are likely to need %s within %s", words.Count(f.forDependents, "more slot"), describeBoot(s.Forecast))
	}
	return fmt.Sprintf("the forecast wants %s in all, %d more than there are: at wait_price %g, the waiting that they save outweighs their idle time",
		words.Count(f.outlook.Launch, "slot"), short, s.Pool.WaitPrice)
}

// surplus lets every host go that nothing needs. Until there is history to go by, idle_timeout decides instead.
func (f *forecastPolicy) surplus(p *packing) *Cap {
	if !p.s.Forecast.Warm() || p.census.up == p.census.busy+p.census.starting {
		return nil
	}
	o := &f.outlook
	return &Cap{Hosts: p.s.minHosts(), KeepNeeded: true, Reason: fmt.Sprintf(
		"the forecast keeps %s; another host has a %.0f%% chance of being wanted within %.0f s, and would save %.0f host-seconds but cost %.0f",
		words.Count(o.Keep, "spare slot"), 100*o.Chance, o.Horizon, o.Saves, o.Costs)}
}

// recheck is when the forecast may have changed though nothing has happened.
func (f *forecastPolicy) recheck(p *packing) time.Time {
	s := p.s
	if f.served < f.queued || len(s.Dependents) > 0 || p.census.up > p.census.busy+p.census.starting && s.Forecast.Warm() {
		// For a pool that boots slowly, the allocate job's default interval is soon enough.
		if soon := max(s.Forecast.BootTime()/6, time.Second); soon < 15*time.Second {
			return s.Now.Add(soon)
		}
	}
	if next := s.Forecast.NextObservation(s.Now); !next.IsZero() {
		return lastOf(next, s.Now.Add(time.Second))
	}
	return time.Time{}
}
