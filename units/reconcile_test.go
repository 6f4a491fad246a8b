package units

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/cloudtest"
	"github.com/musterfleet/muster/model"
)

func (w *world) plantOrphans(n int) {
	settings, err := w.fleet.Settings.Get(w.ctx)
	require.NoError(w.t, err)
	for i := range n {
		w.cloud.Plant(settings.Installation, linux, fmt.Sprint("stray-", i))
	}
}

func TestLaggingListingEndsNothing(t *testing.T) {
	w := newWorld(t)
	w.cloud.Lag(true)
	w.idleHosts(linux, 1)
	w.run(model.JobReconcile)
	w.age(pastGrace)
	w.order(2)
	w.run(model.JobLaunch, model.JobReconcile, model.JobReconcile, model.JobTerminate)
	w.expect(2, census{model.HostRunning: 1, model.HostBooting: 1})

	w.cloud.Lag(false)
	w.run(model.JobReconcile)
	for _, h := range w.hosts("") {
		assert.Zero(t, h.MissingSince)
	}
}

func TestListingThatStillShowsAnEndedMachineMakesNoOrphan(t *testing.T) {
	w := newWorld(t)
	w.idleHosts(linux, 1)
	w.cloud.Lag(true)
	w.run(model.JobDrawdown, model.JobTerminate, model.JobReconcile)
	w.expect(0, census{model.HostTerminated: 1})
}

func TestOrphansBothWaysGoAfterTheGraceAndAGoodListing(t *testing.T) {
	w := newWorld(t)
	w.order(1)
	w.run(model.JobLaunch)
	w.cloud.Remove(w.hosts("")[0].ID)
	w.plantOrphans(1)
	w.cloud.Plant("another installation", linux, "theirs")
	w.run(model.JobReconcile, model.JobReconcile, model.JobTerminate)
	w.expect(2, census{model.HostBooting: 1, model.HostOrphan: 1})

	w.age(pastGrace)
	w.cloud.Inject(cloudtest.List, cloudtest.Refusal(cloud.Unknown))
	_, err := w.try(model.JobReconcile)
	require.ErrorContains(t, err, "listing the provider's machines")
	w.expect(2, census{model.HostBooting: 1, model.HostOrphan: 1})

	w.run(model.JobReconcile, model.JobTerminate)
	w.expect(1, census{model.HostTerminated: 2})
	assert.Equal(t, "theirs", w.cloud.Machines()[0].Host)
}

func TestLargeSweepWaitsForConfirmation(t *testing.T) {
	w := newWorld(t)
	w.plantOrphans(11)
	w.run(model.JobReconcile)
	w.age(pastGrace)
	w.run(model.JobReconcile, model.JobReconcile, model.JobDrawdown, model.JobTerminate)
	w.expect(11, census{model.HostOrphan: 11})
	held := w.events("pool.held")
	require.Len(t, held, 1)
	assert.Contains(t, held[0].Reason, "confirmation")

	w.do(model.JobReconcile, linux, model.Trigger{Confirm: true})
	w.run(model.JobTerminate)
	w.expect(0, census{model.HostTerminated: 11})
}

func TestDeletedPoolDrainsAndItsLateJobsAreHarmless(t *testing.T) {
	w := newWorld(t)
	w.idleHosts(linux, 1)
	require.NoError(t, w.fleet.Pools.Delete(w.ctx, "ada", linux))
	assert.NotZero(t, w.run(model.JobReconcile).NextRun)
	assert.Contains(t, w.run(model.JobDrawdown, model.JobTerminate, model.JobReconcile).Summary, "removed")
	for _, job := range []model.JobType{model.JobAllocate, model.JobDrawdown, model.JobLaunch, model.JobTerminate, model.JobReconcile} {
		assert.Equal(t, "pool linux no longer exists", w.run(job).Summary)
	}
}
