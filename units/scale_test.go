package units

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

func TestPoolsDrawnDownInTheSameSecondEachGetTheirOwn(t *testing.T) {
	w := newWorld(t)
	pools := []string{"a", "b", "c"}
	for _, pool := range pools {
		w.apply(model.Config{Pools: []model.Pool{newPool(pool)}})
		w.idleHosts(pool, 1)
	}
	for _, pool := range pools {
		w.do(model.JobAllocate, pool, model.Trigger{})
	}
	require.Len(t, w.jobs(model.JobDrawdown), 3)
	w.start()
	w.await("every host is ended", func() bool { return len(w.hosts(model.HostTerminated)) == 3 })
	w.expect(0, census{model.HostTerminated: 3})
}

func TestOldCapIsDropped(t *testing.T) {
	w := newWorld(t)
	w.idleHosts(linux, 2)
	pool, err := w.store.Pools.Get(w.ctx, linux)
	require.NoError(t, err)
	drawdown := func(limit drawdownCap) string {
		job := drawdownJob{snapshots: w.fleet.Snapshots, scaling: w.fleet.Scaling, runSoon: w.runSoon}
		result, err := job.run(w.ctx, drawdownArgs{Header: queue.Header{Pool: linux}, Cap: &limit}, false)
		require.NoError(t, err)
		return result.Summary
	}
	assert.Contains(t, drawdown(drawdownCap{PlannedAt: time.Now().Add(-time.Minute), Epoch: pool.Epoch}), "dropped")
	assert.Contains(t, drawdown(drawdownCap{PlannedAt: time.Now(), Epoch: pool.Epoch - 1}), "dropped")
	w.expect(2, census{model.HostRunning: 2})
	drawdown(drawdownCap{Hosts: 1, PlannedAt: time.Now(), Epoch: pool.Epoch})
	w.expect(2, census{model.HostRunning: 1, model.HostDecommissioned: 1})
}

func TestUtilizationOrdersByLearntRunTimes(t *testing.T) {
	w := newWorld(t)
	w.idleHosts(linux, 1)
	w.run(model.JobDrawdown, model.JobTerminate)
	pool := newPool(linux)
	pool.Policy = model.PolicyUtilization
	w.apply(model.Config{Pools: []model.Pool{pool}})

	w.order(30)
	assert.Len(t, w.hosts(model.HostIntent), 1, "build has been seen to take no time")
	w.submit(linux, "unseen", 30)
	w.run(model.JobAllocate)
	assert.Len(t, w.hosts(model.HostIntent), 10, "30 tasks of 10 minutes, in a target_time of 30")
}

func TestPauseEndsNothingUntilResumed(t *testing.T) {
	w := newWorld(t)
	w.idleHosts(linux, 2)
	w.do(model.JobDrawdown, linux, model.Trigger{Cap: new(1)})
	require.NoError(t, w.fleet.Config.SetPaused(w.ctx, "ada", true))
	w.age(2 * time.Hour)
	w.run(model.JobAllocate, model.JobDrawdown, model.JobReconcile, model.JobTerminate)
	w.expect(2, census{model.HostRunning: 1, model.HostDecommissioned: 1})
	assert.Empty(t, w.jobs(model.JobDrawdown))

	w.start()
	require.NoError(t, w.fleet.Config.SetPaused(w.ctx, "ada", false))
	w.await("resuming prompts the jobs", func() bool { return len(w.hosts(model.HostTerminated)) == 2 })
}
