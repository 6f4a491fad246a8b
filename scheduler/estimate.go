package scheduler

import (
	"math"
	"time"
)

// defaultEstimate is how long a task is expected to run when none of its name has run before.
const defaultEstimate = 10 * time.Minute

// Estimate returns the mean and standard deviation of recent run times, or 10 minutes and 0 when there are none.
func Estimate(runs []time.Duration) (mean, deviation time.Duration) {
	if len(runs) == 0 {
		return defaultEstimate, 0
	}
	var sum, squares float64
	for _, run := range runs {
		sum += float64(run)
	}
	average := sum / float64(len(runs))
	for _, run := range runs {
		squares += (float64(run) - average) * (float64(run) - average)
	}
	return time.Duration(math.Round(average)), time.Duration(math.Round(math.Sqrt(squares / float64(len(runs)))))
}

type runEstimate struct{ mean, deviation time.Duration }

// estimator works out each name's estimate once.
type estimator struct {
	runs  map[string][]time.Duration
	known map[string]runEstimate
}

func newEstimator(s *Snapshot) estimator {
	return estimator{runs: s.RunTimes, known: map[string]runEstimate{}}
}

func (e estimator) of(name string) runEstimate {
	runs := e.runs[name]
	if len(runs) == 0 {
		return runEstimate{mean: defaultEstimate}
	}
	estimate, ok := e.known[name]
	if !ok {
		estimate.mean, estimate.deviation = Estimate(runs)
		e.known[name] = estimate
	}
	return estimate
}
