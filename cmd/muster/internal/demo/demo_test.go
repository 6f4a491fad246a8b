package demo

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

func TestVerdictFailsARunThatWentWrong(t *testing.T) {
	succeeded := model.Task{Name: "a", State: model.TaskSucceeded, Attempts: []model.Attempt{{}}}
	joined := model.Host{ID: "h", JoinedAt: time.Unix(1, 0)}
	require.NoError(t, records{tasks: []model.Task{succeeded}, hosts: []model.Host{joined}}.verdict())

	for want, run := range map[string]records{
		"is failed":          {tasks: []model.Task{succeeded, {State: model.TaskFailed}}},
		"was requeued":       {tasks: []model.Task{{State: model.TaskSucceeded, Attempts: []model.Attempt{{}, {}}}}},
		"never made contact": {tasks: []model.Task{succeeded}, hosts: []model.Host{joined, {}}},
	} {
		assert.ErrorContains(t, run.verdict(), want)
	}
}

func TestPeakDoesNotCountSpansThatOnlyTouch(t *testing.T) {
	between := func(from, to int64) span { return span{time.Unix(from, 0), time.Unix(to, 0)} }
	assert.Equal(t, 2, peak([]span{between(0, 5), between(1, 2), between(2, 3), between(5, 6)}))
}

func TestNarratorTellsEachEventOnceEvenIfItArrivesLate(t *testing.T) {
	var text strings.Builder
	story := newNarrator(newScreen(&text))
	booting := model.Event{ID: "1", Type: "host.booting", Subject: "h"}
	retired := model.Event{ID: "2", Type: "host.decommissioned", Subject: "h", Reason: "idle for 3s"}
	hosts := []model.Host{{ID: "h"}}
	story.tell(records{hosts: hosts, events: []model.Event{retired}})
	story.tell(records{hosts: hosts, events: []model.Event{booting, retired}})
	assert.Equal(t, 1, strings.Count(text.String(), "drawn down: idle for 3s"))
	assert.Equal(t, 1, strings.Count(text.String(), "booting"))
}

func TestPinVerdictWantsAMoveOffAndBack(t *testing.T) {
	require.NoError(t, pinVerdict([]string{"0-3", "1-3", "0-3"}, []string{"0"}))
	for _, shared := range [][]string{{"0-3"}, {"0-3", "0-2", "0-3"}, {"0-3", "1-3", "2-3"}} {
		assert.Error(t, pinVerdict(shared, []string{"0"}), shared)
	}
}

func TestTheDemoSaysWhyItCannotPin(t *testing.T) {
	one, two := model.Topology{CPUs: make([]model.Thread, 1)}, model.Topology{CPUs: make([]model.Thread, 2)}
	assert.Contains(t, whyNoPin(&model.HostReport{Topology: two}), "cannot bind")
	assert.Contains(t, whyNoPin(&model.HostReport{Topology: one, Enforces: []string{"affinity"}}), "only one CPU")
	assert.Empty(t, whyNoPin(&model.HostReport{Topology: two, Enforces: []string{"cpuset"}}))
}
