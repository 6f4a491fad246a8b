package forecast

import (
	"math"
	"time"
)

// defaultEstimate is how long a task is expected to run when none of its name has run before.
const defaultEstimate = 10 * time.Minute

// RunTime is how long tasks of one name are expected to run.
type RunTime struct{ Mean, Deviation time.Duration }

// Estimate returns the mean and standard deviation of recent run times, or 10 minutes and 0 when there are none.
func Estimate(runs []time.Duration) RunTime {
	if len(runs) == 0 {
		return RunTime{Mean: defaultEstimate}
	}
	var sum, squares float64
	for _, run := range runs {
		sum += float64(run)
	}
	average := sum / float64(len(runs))
	for _, run := range runs {
		squares += (float64(run) - average) * (float64(run) - average)
	}
	return RunTime{Mean: time.Duration(math.Round(average)), Deviation: time.Duration(math.Round(math.Sqrt(squares / float64(len(runs)))))}
}

// Estimator caches [Estimate] by task name.
type Estimator struct {
	runs  map[string][]time.Duration
	known map[string]RunTime
}

// NewEstimator takes the recent run times of each task name.
func NewEstimator(runTimes map[string][]time.Duration) Estimator {
	return Estimator{runs: runTimes, known: map[string]RunTime{}}
}

// Of returns the estimate for a task name.
func (e Estimator) Of(name string) RunTime {
	runs := e.runs[name]
	if len(runs) == 0 {
		return RunTime{Mean: defaultEstimate}
	}
	estimate, ok := e.known[name]
	if !ok {
		estimate = Estimate(runs)
		e.known[name] = estimate
	}
	return estimate
}
