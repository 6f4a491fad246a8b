package scheduler

import (
	"math"
	"time"
)

// A situation has commonFeatures, and the question asked of it adds the rest.
const (
	commonFeatures = 23
	allFeatures    = commonFeatures + 10
)

// The model looks this many boot times ahead, in two steps.
var riseHorizons = [...]float64{0.28, 1.5}

// Situation is a pool at one moment, as the RiseModel sees it.
type Situation struct {
	At       time.Time
	Features [commonFeatures]float64
	// Level is the slots in use or needed now. The model's question is how far need will rise above it.
	Level  float64
	Need   float64
	Ending [len(riseHorizons)]float64 // slots likely to come free by each horizon
	Bursts [8]float64                 // the log of the share of bursts of at least 1, 2, 4... slots
	Peaks  [len(peakScales)]float64   // recent need, above what is running
	Due    int                        // the horizon, counted from 1, by which a periodic task is due
}

// patience is how long a task is worth keeping waiting in order to save a launch.
func patience(s *Snapshot) float64 {
	return s.Memory.boot().Seconds() * (1 + 1/max(s.Pool.WaitPrice, 0.01))
}

func (m *Memory) situation(s *Snapshot, seen sighting, ended, elapsed float64) Situation {
	now := Situation{At: s.Now, Level: seen.running}
	now.Need = min(m.measureNeed(s, &now), m.InSystem)
	if seen.queued > 0 {
		now.Level = max(now.Level, now.Need)
	}
	for i, scale := range peakScales {
		m.Peaks[i] = now.Need + max(m.Peaks[i]-now.Need, 0)*math.Exp(-elapsed/scale)
		now.Peaks[i] = m.Peaks[i] - seen.running
	}
	for i := range now.Bursts {
		now.Bursts[i] = 0.4 * math.Log((m.BurstSizes[i]+0.2)/(m.BurstSizes[0]+0.4))
	}
	due := m.nextDue(s.Now)
	for i := len(riseHorizons) - 1; i >= 0 && due > 0; i-- {
		if due <= riseHorizons[i]*m.boot().Seconds() {
			now.Due = i + 1
		}
	}

	// Each is scaled and shifted to lie near 0, give or take 1, which is all that the factors are for.
	x := append(now.Features[:0], 1)
	arrivalShift, burstShift := [len(arrivalScales)]float64{4: 1, 5: 2}, [len(arrivalScales)]float64{4: 0.7, 5: 1.3}
	for i := range arrivalScales {
		x = append(x, math.Log1p(m.Arrivals[i])/2-arrivalShift[i], math.Log(m.Bursts[i]+0.3)/2-burstShift[i])
	}
	_ = append(x,
		math.Log1p(m.Endings[0]), math.Log1p(m.Endings[1])/2,
		0.3*math.Log(min(s.Now.Sub(m.LastArrival), quietAfter).Seconds()+3)-1.3,
		m.timeOfDay(s.Now),
		0.3*math.Log1p(seen.running), math.Log1p(seen.queued), math.Log1p(m.InSystem-now.Need),
		oneIf(seen.running == 0), oneIf(ended > roundingSlack), oneIf(seen.arrived > 0))
	return now
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// measureNeed returns the slots that the present tasks would be worth launching: one for each long task, while
// short ones share. It also fills in what is likely to end.
func (m *Memory) measureNeed(s *Snapshot, now *Situation) float64 {
	const (
		trust = 0.7 // in run times, when they say that a task is about to end
		slack = 0.2
	)
	if s.Pool.SingleUse {
		return m.InSystem
	}
	boot, brief := m.boot().Seconds(), patience(s)/4
	var need float64
	weigh := func(name string, elapsed time.Duration, slots float64) [4]float64 {
		p := endsWithin(s, name, elapsed, [4]float64{brief / 2, brief, riseHorizons[0] * boot, riseHorizons[1] * boot})
		need += slots * (1 - p[0]/2 - p[1]/4)
		return p
	}
	for i := range s.Hosts {
		for j := range s.Hosts[i].Work {
			work := &s.Hosts[i].Work[j]
			slots := slotsOf(work.Resources, &s.Pool)
			p := weigh(work.Name, s.Now.Sub(work.AssignedAt), slots)
			now.Ending[0], now.Ending[1] = now.Ending[0]+trust*slots*p[2], now.Ending[1]+trust*slots*p[3]
		}
	}
	eachSampled(s.Queue, func(task *Task, weight float64) { weigh(task.Name, 0, weight*slotsOf(task.Resources, &s.Pool)) })
	return math.Ceil(need - slack)
}

// eachSampled visits a few hundred evenly spaced tasks, each standing for so many.
func eachSampled(tasks []Task, visit func(task *Task, weight float64)) {
	const most = 256
	for i, step := 0, 1+len(tasks)/most; i < len(tasks); i += step {
		visit(&tasks[i], float64(min(step, len(tasks)-i)))
	}
}

// timeOfDay is the log of how much busier than usual this hour and its nearer neighbour have been.
func (m *Memory) timeOfDay(now time.Time) float64 {
	const doubt = 10 // bursts
	bursts, seconds := 1.0, 600.0
	for hour := range m.HourBursts {
		bursts, seconds = bursts+m.HourBursts[hour], seconds+m.HourSeconds[hour]
	}
	hour, minute, _ := now.UTC().Clock()
	neighbour := (hour + 23 + 2*(minute/30)) % 24
	expected := (m.HourSeconds[hour] + m.HourSeconds[neighbour]/2) * bursts / seconds
	return math.Log((m.HourBursts[hour] + m.HourBursts[neighbour]/2 + doubt) / (expected + doubt))
}

// question is the features for "will need rise by k slots within this horizon?".
func (s *Situation) question(k float64, horizon int) (x [allFeatures]float64) {
	// What ends makes room, so that much more must arrive.
	arrivals := k + s.Ending[horizon]
	size := math.Log(arrivals)
	near := func(peak float64) float64 { return max(min((peak-k)/3, 1), -1) }
	_ = append(append(x[:0], s.Features[:]...),
		size, 1/arrivals, 1/k, min(arrivals, 30)/10, s.Bursts[min(int(size/math.Ln2), len(s.Bursts)-1)],
		size*s.Features[3]/2, size*s.Features[7]/2, near(s.Peaks[0]), near(s.Peaks[1]), oneIf(s.Due == horizon+1)/arrivals)
	return x
}
