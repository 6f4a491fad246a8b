package words

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/model"
)

var now = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)

func TestRanLeavesOutTheWaitForAServer(t *testing.T) {
	start := now.Add(-time.Hour)
	task := model.Task{
		StartedAt: start, FinishedAt: start.Add(time.Minute),
		Attempts: []model.Attempt{{EndedAt: start.Add(-time.Minute)}, {StartedAt: start, EndedAt: start.Add(5 * time.Second)}},
	}
	assert.Equal(t, "5s", Ran(now, task))
	assert.Empty(t, Ran(now, model.Task{FinishedAt: start}), "it was cancelled while it waited")
}

func TestElapsedRunsToNowUntilThereIsAnEnd(t *testing.T) {
	start := now.Add(-time.Hour)
	assert.Equal(t, "1h", Elapsed(now, start, time.Time{}))
	assert.Equal(t, "2m", Elapsed(now, start, start.Add(2*time.Minute)))
}

func TestSpanRoundsByMagnitude(t *testing.T) {
	for span, want := range map[time.Duration]string{
		-time.Second: "0s", 12_345 * time.Microsecond: "12ms", 12_345 * time.Millisecond: "12.3s", 125_600 * time.Millisecond: "2m6s",
	} {
		assert.Equal(t, want, Span(span))
	}
}
