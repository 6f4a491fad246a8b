package units

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

func forecasting(pool *model.Pool) { pool.Policy = model.PolicyForecast }

func (w *world) snapshot() *fleet.Snapshot {
	s, err := fleet.New(w.store, fleet.Options{}).Snapshots.Pool(w.ctx, linux)
	require.NoError(w.t, err)
	return s
}

func TestWhatTheForecastLearnsIsStoredForEveryWorker(t *testing.T) {
	w := newWorld(t)
	w.configure(forecasting)
	w.submit(linux, "build", 2)
	w.do(model.JobAllocate, linux, model.Trigger{DryRun: true})
	require.Zero(t, w.snapshot().Forecast.BurstsSeen)

	w.run(model.JobAllocate, model.JobLaunch)
	w.age(90 * time.Second)
	w.boot(linux)
	w.run(model.JobAllocate)
	memory := w.snapshot().Forecast
	assert.Equal(t, 1, memory.BurstsSeen)
	assert.InDelta(t, 2, memory.BurstSize, 0, "each arrival counts once")
	assert.InDelta(t, 90, memory.Boot.Seconds(), 20)
}

func TestOnlyTasksWhoseParentsAllRunAreLookedAheadFor(t *testing.T) {
	w := newWorld(t)
	w.configure(forecasting)
	step := func(name string, after ...string) model.TaskSpec {
		return model.TaskSpec{Command: model.Command{name}, DependsOn: after}
	}
	_, err := w.fleet.Tasks.Submit(w.ctx, &model.Submission{User: "ada", Pool: linux, Tasks: []model.TaskSpec{step("build"), step("test", "build"), step("ship", "build", "test")}})
	require.NoError(t, err)
	require.Empty(t, w.snapshot().Dependents)
	w.run(model.JobAllocate, model.JobLaunch)
	w.boot(linux)
	_, err = w.fleet.Dispatcher.Round(w.ctx)
	require.NoError(t, err)

	dependents := w.snapshot().Dependents
	require.Len(t, dependents, 1)
	assert.InDelta(t, 1, dependents[0].Parents[0].Frees, 0)
}

func TestAScheduledMinimumIsOrderedAndHeld(t *testing.T) {
	w := newWorld(t)
	w.configure(func(pool *model.Pool) {
		pool.TimeZone, pool.MinSchedule = "Asia/Tokyo", []model.MinWindow{{From: "0:00", To: "24:00", MinHosts: 2}}
	})
	w.run(model.JobAllocate, model.JobLaunch)
	w.boot(linux)
	w.age(pastGrace)
	w.do(model.JobDrawdown, linux, model.Trigger{Cap: new(0)})
	w.expect(2, census{model.HostRunning: 2})
}
