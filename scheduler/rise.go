package scheduler

import (
	"math"
	"slices"
	"time"
)

// RiseModel gives the chance that a pool will soon need k more slots, and how many tasks would wait on each of them if
// it had to boot. It is a regression that learns from each Situation once the outcome is known.
type RiseModel struct {
	// Hazard is logistic: for each horizon, the chance of the rise given that it has not come by the one before.
	Hazard [len(riseHorizons)]Weights
	// Waiters is log-linear. It is near 1 for long tasks, and higher where many short ones would share a host.
	Waiters Weights
	Lessons int
	// Largest is the greatest rise that it has seen, fading. It is not asked about larger ones.
	Largest float64
}

// Weights are fitted by AdaGrad.
type Weights struct {
	Latest, Squares, Average [allFeatures]float64
}

const (
	learningRate = 0.04
	// Old gradients fade, or the model would in time stop learning.
	gradientMemory = 0.99999
	// The average of the weights is over about this many lessons.
	averagedLessons = 500
	// This halves the largest rise in a few thousand lessons, which is about a day.
	largestKept = 0.9998
	maxWaiters  = 20
)

func newRiseModel() (m RiseModel) {
	const rare = -3
	for i := range m.Hazard {
		m.Hazard[i].Latest[0], m.Hazard[i].Average[0] = rare, rare
	}
	return m
}

func dot(weights, x *[allFeatures]float64) (sum float64) {
	for i := range x {
		sum += weights[i] * x[i]
	}
	return sum
}

func (w *Weights) step(x *[allFeatures]float64, miss float64) {
	for i := range x {
		gradient := miss * x[i]
		w.Squares[i] = w.Squares[i]*gradientMemory + gradient*gradient
		w.Latest[i] += learningRate * gradient / math.Sqrt(w.Squares[i]+0.1)
	}
}

func logistic(z float64) float64 { return 1 / (1 + math.Exp(-z)) }

func (m *RiseModel) waiters(x *[allFeatures]float64) float64 {
	return math.Exp(max(min(dot(&m.Waiters.Latest, x), math.Log(maxWaiters)), -1))
}

// predict returns the chance of a rise of k slots by each horizon. The latest weights follow a change quickly but
// chase luck, so they count for half, beside their average.
func (m *RiseModel) predict(s *Situation, k float64) (chance [len(riseHorizons)]float64, waiters float64) {
	notYet := 1.0
	for horizon := range m.Hazard {
		x := s.question(k, horizon)
		notYet *= 1 - logistic((dot(&m.Hazard[horizon].Latest, &x)+dot(&m.Hazard[horizon].Average, &x))/2)
		if chance[horizon] = 1 - notYet; horizon == 0 {
			waiters = m.waiters(&x)
		}
	}
	return chance, waiters
}

// study learns from a situation and the arrivals that followed it.
func (m *RiseModel) study(s *Situation, after []Arrival, boot time.Duration) {
	// So small a miss teaches nothing, and most are that small.
	const negligible = 0.002
	m.Largest *= largestKept
	for _, a := range after {
		m.Largest = max(m.Largest, a.Need-s.Level)
	}
	for k := 1.0; k <= max(16, m.Largest); k *= 2 {
		rose, waiters := outcomeOf(s, k, after, boot)
		for horizon, boots := range riseHorizons {
			x := s.question(k, horizon)
			hit := rose <= boots*boot.Seconds()
			if miss := oneIf(hit) - logistic(dot(&m.Hazard[horizon].Latest, &x)); math.Abs(miss) > negligible {
				m.Hazard[horizon].step(&x, miss)
			}
			if hit {
				m.Waiters.step(&x, waiters-m.waiters(&x))
				break
			}
		}
	}
	m.Lessons++
	pull := max(1.0/averagedLessons, 4/float64(m.Lessons+3))
	for horizon := range m.Hazard {
		w := &m.Hazard[horizon]
		for i := range w.Average {
			w.Average[i] += pull * (w.Latest[i] - w.Average[i])
		}
	}
}

// outcomeOf returns after how many seconds need rose by k, and how many boots' worth of waiting each slot saved.
func outcomeOf(s *Situation, k float64, after []Arrival, boot time.Duration) (rose, waiters float64) {
	first := slices.IndexFunc(after, func(a Arrival) bool { return a.Need >= s.Level+k-roundingSlack })
	if first < 0 {
		return math.Inf(1), 0
	}
	var waiting, rise float64
	for _, a := range after[first:] {
		if late := a.At.Sub(after[first].At); late < boot {
			waiting, rise = waiting+a.Slots*(1-late.Seconds()/boot.Seconds()), max(rise, a.Need-s.Level)
		}
	}
	return after[first].At.Sub(s.At).Seconds(), min(max(waiting/rise, 0.3), maxWaiters)
}

// learn studies the situations whose outcome is now known, and keeps this one if it is time for another. Gaps are
// in parts of a boot, so that there are never more than about a hundred of either.
func (m *Memory) learn(now Situation, arrived, ended float64) {
	boot := m.boot()
	if last := len(m.Recent) - 1; arrived > 0 && last >= 0 && now.At.Sub(m.Recent[last].At) < boot/100 {
		m.Recent[last].Slots, m.Recent[last].Need = m.Recent[last].Slots+arrived, max(m.Recent[last].Need, now.Need)
	} else if arrived > 0 {
		m.Recent = append(m.Recent, Arrival{At: now.At, Slots: arrived, Need: now.Need})
	}
	known := time.Duration((riseHorizons[len(riseHorizons)-1] + 1) * float64(boot))
	for len(m.Pending) > 0 && now.At.Sub(m.Pending[0].At) > known {
		for len(m.Recent) > 0 && !m.Recent[0].At.After(m.Pending[0].At) {
			m.Recent = m.Recent[1:]
		}
		m.Model.study(&m.Pending[0], m.Recent, boot)
		m.Pending = m.Pending[1:]
	}
	gap := boot / 3
	if arrived > 0 {
		gap = boot / 18
	} else if ended > roundingSlack {
		gap = boot / 30
	}
	if now.At.Sub(m.SampledAt) >= gap {
		m.Pending, m.SampledAt = append(m.Pending, now), now.At
	}
}
