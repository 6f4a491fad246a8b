package forecast_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/scheduler/forecast"
)

func TestEstimate(t *testing.T) {
	for _, c := range []struct {
		runs            []time.Duration
		mean, deviation time.Duration
	}{
		{nil, 10 * time.Minute, 0},
		{[]time.Duration{time.Second}, time.Second, 0},
		{[]time.Duration{2, 4, 4, 4, 5, 5, 7, 9}, 5, 2},
		{[]time.Duration{1000 * time.Hour, 3000 * time.Hour}, 2000 * time.Hour, 1000 * time.Hour},
	} {
		assert.Equal(t, forecast.RunTime{Mean: c.mean, Deviation: c.deviation}, forecast.Estimate(c.runs))
	}
}
