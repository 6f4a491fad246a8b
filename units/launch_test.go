package units

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/cloudtest"
	"github.com/musterfleet/muster/model"
)

func TestLostLaunchReplyMakesNoSecondMachine(t *testing.T) {
	w := newWorld(t)
	w.order(1)
	w.cloud.Inject(cloudtest.Launch, cloudtest.LostReply())
	_, err := w.try(model.JobLaunch)
	require.ErrorContains(t, err, "503")
	w.run(model.JobReconcile, model.JobAllocate)
	w.expect(1, census{model.HostIntent: 1})

	w.run(model.JobLaunch)
	w.expect(1, census{model.HostBooting: 1})
	assert.Equal(t, w.cloud.Machines()[0].ID, w.hosts("")[0].MachineID)
}

// hangingLaunch returns once the machines exist and the job is still waiting to hear of them.
func (w *world) hangingLaunch(ctx context.Context) (*cloudtest.Gate, <-chan error) {
	gate, ended := w.cloud.Hang(cloudtest.Launch), make(chan error, 1)
	go func() {
		_, err := w.RunNow(ctx, model.JobLaunch, linux)
		ended <- err
	}()
	select {
	case <-gate.Reached():
	case err := <-ended:
		require.FailNow(w.t, "launch did not call the provider", "%v", err)
	}
	return gate, ended
}

func TestLaunchThatRunsOutOfTimeSaysSoAndIsRepeated(t *testing.T) {
	w := newWorld(t)
	w.order(2)
	ctx, cancel := context.WithCancel(w.ctx)
	_, ended := w.hangingLaunch(ctx)
	cancel()
	require.Error(t, <-ended)
	require.Len(t, w.events("pool.held"), 1)

	w.run(model.JobLaunch)
	w.expect(2, census{model.HostBooting: 2})
}

func TestLaunchTakenOverFromAStalledWorker(t *testing.T) {
	w := newWorld(t)
	w.order(2)
	gate, ended := w.hangingLaunch(w.ctx)
	w.run(model.JobLaunch)
	gate.Open()
	require.NoError(t, <-ended)
	w.expect(2, census{model.HostBooting: 2})
	assert.Len(t, w.events("host.booting"), 2)
}

func TestAgentChecksInBeforeLaunchReturns(t *testing.T) {
	w := newWorld(t)
	w.order(1)
	gate, ended := w.hangingLaunch(w.ctx)
	w.boot(linux)
	w.run(model.JobReconcile)
	gate.Open()
	require.NoError(t, <-ended)
	w.run(model.JobReconcile)
	w.expect(1, census{model.HostRunning: 1})
	assert.Equal(t, w.cloud.Machines()[0].ID, w.hosts("")[0].MachineID)
}

func TestOnlyTheThrottledLaunchIsRepeated(t *testing.T) {
	w := newWorld(t)
	w.order(3)
	throttled := cloudtest.Refusal(cloud.Throttled)
	w.cloud.Inject(cloudtest.Launch, cloudtest.Fault{}, throttled, cloudtest.Fault{}, throttled)
	for range 2 {
		_, err := w.try(model.JobLaunch)
		require.ErrorContains(t, err, "throttled")
		w.expect(2, census{model.HostBooting: 2, model.HostIntent: 1})
	}
	w.run(model.JobLaunch)
	w.expect(3, census{model.HostBooting: 3})
	asked := w.cloud.Asked(cloudtest.Launch)
	assert.Equal(t, []string{asked[1], asked[1]}, asked[3:])
	assert.Len(t, w.events("pool.held"), 1, "one event for one cause")
}

func TestFailedBootIsOrderedAgain(t *testing.T) {
	w := newWorld(t)
	w.order(1)
	w.run(model.JobLaunch)
	w.age(11 * time.Minute)
	w.run(model.JobReconcile, model.JobAllocate, model.JobLaunch, model.JobTerminate)
	w.expect(1, census{model.HostTerminated: 1, model.HostBooting: 1})
	assert.Contains(t, w.hosts(model.HostTerminated)[0].Reason, "boot_timeout")
}

func TestHostStaysBilledUntilTheProviderConfirmsItGone(t *testing.T) {
	w := newWorld(t)
	w.idleHosts(linux, 1)
	w.run(model.JobDrawdown)
	w.cloud.Inject(cloudtest.Terminate, cloudtest.Refusal(cloud.Unknown))
	w.cloud.EndSlowly(1)

	_, err := w.try(model.JobTerminate)
	require.Error(t, err)
	w.expect(1, census{model.HostDecommissioned: 1})

	assert.NotZero(t, w.run(model.JobTerminate).NextRun, "a machine on its way out is asked about again")
	w.expect(1, census{model.HostDecommissioned: 1})

	w.cloud.Inject(cloudtest.Terminate, cloudtest.LostReply())
	_, err = w.try(model.JobTerminate)
	require.Error(t, err)
	w.expect(0, census{model.HostDecommissioned: 1})

	w.run(model.JobTerminate)
	w.expect(0, census{model.HostTerminated: 1})
}

func TestHostRetiredWithItsLaunchUnknownLeavesNoMachine(t *testing.T) {
	w := newWorld(t)
	w.order(1)
	w.cloud.Inject(cloudtest.Launch, cloudtest.LostReply())
	_, err := w.try(model.JobLaunch)
	require.Error(t, err)
	_, err = w.fleet.Hosts.Act(w.ctx, "ada", w.hosts("")[0].ID, model.ActionTerminate, false)
	require.NoError(t, err)

	w.run(model.JobTerminate)
	w.expect(0, census{model.HostDecommissioned: 1})
	w.age(launchLimit)
	w.run(model.JobTerminate)
	w.expect(0, census{model.HostTerminated: 1})
}
