package scheduler

import (
	"math"
	"time"
)

const (
	// Each older run counts for this much of the one after it, down to a floor.
	runFading, runFloor = 0.7, 0.1
	// The guess that stands for runs never seen counts as this much of a run.
	guessWeight = 0.3
	// A launch that a waiting task causes leaves a host that later tasks may use, so it costs this much of a boot.
	launchShare = 0.68
	queueSteps  = 12
)

// endsWithin returns the chance that a task ends within each of the horizons, in seconds. It goes by the runs of its
// name that lasted at least as long as it has, so a task far past its estimate is not about to finish.
func endsWithin[Horizons [4]float64 | [queueSteps]float64](s *Snapshot, name string, elapsed time.Duration, horizons Horizons) Horizons {
	return chancesOf(s.RunTimes[name], elapsed, horizons)
}

func chancesOf[Horizons [4]float64 | [queueSteps]float64](runs []time.Duration, elapsed time.Duration, horizons Horizons) (p Horizons) {
	// A guess would have a few of many like tasks end early, when none will.
	if len(runs) == 0 {
		return p
	}
	var farthest float64
	for i := range len(horizons) {
		farthest = max(farthest, horizons[i])
	}
	weight, total, reach := 1.0, guessWeight, time.Duration(farthest*float64(time.Second))
	for i := len(runs) - 1; i >= 0; i, weight = i-1, faded(weight) {
		left := runs[i] - elapsed
		if left <= 0 {
			continue
		}
		if total += weight; left <= reach {
			seconds := left.Seconds()
			for j := range len(horizons) {
				if seconds <= horizons[j] {
					p[j] += weight
				}
			}
		}
	}
	for j := range len(horizons) {
		guess := horizons[j] / (horizons[j] + (elapsed + defaultEstimate).Seconds())
		p[j] = (p[j] + guessWeight*guess) / total
	}
	return p
}

// faded branches because most runs are at the floor, and max is slow for floats.
func faded(weight float64) float64 {
	if weight == runFloor {
		return runFloor
	}
	return max(weight*runFading, runFloor)
}

// backlog is a queue as it will drain: how many slots of it will have started by each of some even steps of time.
type backlog struct {
	slots, boot, step, patience float64
	// turnover is how many tasks a slot that serves this queue finishes in a second.
	turnover         float64
	times            [queueSteps]float64
	started, unsure  [queueSteps]float64 // mean and variance
	room             float64             // slots that are free or on their way
	hosts, busySlots float64             // hosts with such slots, and slots that will come free
}

func newBacklog(s *Snapshot) *backlog {
	b := &backlog{boot: s.Memory.boot().Seconds(), patience: patience(s)}
	b.step = (b.boot + 1.5*b.patience) / queueSteps
	for i := range b.times {
		b.times[i] = float64(i+1) * b.step
	}
	var finished, spent float64
	eachSampled(s.Queue, func(task *Task, weight float64) {
		p := endsWithin(s, task.Name, 0, b.times)
		b.slots += weight * slotsOf(task.Resources, &s.Pool)
		finished, spent = finished+weight*p[queueSteps-1], spent+weight*b.meanRun(s.RunTimes[task.Name], &p)
	})
	b.turnover = finished / spent
	for i := range s.Hosts {
		host := &s.Hosts[i]
		if !host.State.Up() || host.Cordoned || host.Draining {
			continue
		}
		var ready float64
		if hostStarting(host) {
			ready = max(b.boot-s.Now.Sub(host.CreatedAt).Seconds(), 0)
		}
		b.addRoom(float64(host.Free().Count(s.Pool.Slot)), ready)
	}
	// With room for every task there is nothing to weigh.
	for i := 0; i < len(s.Hosts) && b.room < b.slots; i++ {
		host := &s.Hosts[i]
		for j := 0; j < len(host.Work) && host.TakesWork(); j++ {
			work := &host.Work[j]
			b.addBusy(slotsOf(work.Resources, &s.Pool), endsWithin(s, work.Name, s.Now.Sub(work.AssignedAt), b.times))
		}
	}
	return b
}

// meanRun is a task's expected run time, as far as the last step. Runs shorter than one step are taken as they were.
func (b *backlog) meanRun(runs []time.Duration, p *[queueSteps]float64) (mean float64) {
	var before, brief, count float64
	for i := range p {
		mean, before = mean+(1-(before+p[i])/2)*b.step, p[i]
	}
	for _, run := range runs {
		if run.Seconds() <= b.step {
			brief, count = brief+run.Seconds(), count+1
		}
	}
	if p[0] > 0.5 && count > 0 {
		mean -= p[0] * (b.step/2 - brief/count)
	}
	return mean
}

func (b *backlog) addRoom(slots, ready float64) {
	if slots == 0 {
		return
	}
	b.room, b.hosts = b.room+slots, b.hosts+1
	for i, t := range b.times {
		if t >= ready {
			further := slots * (t - ready) * b.turnover
			b.started[i], b.unsure[i] = b.started[i]+slots+further, b.unsure[i]+further/2
		}
	}
}

func (b *backlog) addBusy(slots float64, p [queueSteps]float64) {
	b.busySlots += slots
	var free, before float64 // expected seconds for which it will have been free
	for i := range p {
		free, before = free+(before+p[i])/2*b.step, p[i]
		further := free * b.turnover
		each := 1 + further/max(p[i], roundingSlack)
		b.started[i] += slots * (p[i] + further)
		b.unsure[i] += slots * (p[i]*(1-p[i])*each*each + further/2)
	}
}

// stillWaiting returns the chance that some task has not started, as a function of seconds from now.
func (b *backlog) stillWaiting() func(float64) float64 {
	chance := [queueSteps + 1]float64{1}
	for i := range b.started {
		// The logistic curve stands in for the normal one.
		chance[i+1] = min(chance[i], logistic(1.7*(b.slots-0.5-b.started[i])/math.Sqrt(b.unsure[i]+0.05)))
	}
	return func(t float64) float64 {
		i := min(int(t/b.step), queueSteps-1)
		return chance[i] + (chance[i+1]-chance[i])*min(t/b.step-float64(i), 1)
	}
}

// worthLaunching compares launching a host now with each delay. A delay costs the waiting that the host would have
// spared, and saves the launch if the queue has gone by then.
func (b *backlog) worthLaunching(slots, waitPrice float64) bool {
	if b.room+b.busySlots == 0 {
		return true
	}
	waiting, step := b.stillWaiting(), 1.5*b.patience/queueSteps
	// It takes its share of the queue at most.
	most := max(b.slots/(b.hosts+1), min(slots, b.slots-b.room))
	var lost float64
	for i := range queueSteps {
		delay := (float64(i) + 0.5) * step
		lost += waitPrice * waiting(b.boot+delay) * min(slots*(1+delay*b.turnover), most) * step
		if lost < launchShare*b.boot*(1-waiting(delay+step/2))-roundingSlack {
			return false
		}
	}
	return true
}
