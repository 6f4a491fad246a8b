//go:build moto

package ec2test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/contract"
	"github.com/musterfleet/muster/model"
)

func TestProvider(t *testing.T) {
	aws := newProxy(t)
	run := func(name string, test func(t *testing.T)) {
		aws.inject(faults{})
		t.Run(name, test)
	}
	run("keeps the contract", func(t *testing.T) {
		own, foreign := aws.provider(t, "own"), aws.provider(t, "foreign")
		own.Settle, foreign.Settle = 0, 0
		contract.Suite{Provider: own, Foreign: foreign, Size: newRequest().Size}.Run(t.Context(), func(check string, err error) { assert.NoError(t, err, check) })
	})
	run("describes types", func(t *testing.T) {
		provider := aws.provider(t, "types")
		described, err := provider.Describe(t.Context(), []string{"g4dn.xlarge"})
		require.NoError(t, err)
		assert.Equal(t, model.Resources{CPUs: 4 * model.Core, Memory: 16 * model.GiB, Devices: map[string]int{"gpu": 1}}, described["g4dn.xlarge"])
		_, err = provider.Describe(t.Context(), []string{"m5.enormous"})
		assert.Equal(t, cloud.Invalid, cloud.KindOf(err), err)
	})
	run("makes one machine after a lost reply", func(t *testing.T) {
		request := newRequest()
		changed := request
		changed.Agent.URLs = []string{"http://127.0.0.1:0"}
		launch := func(r cloud.Request) cloud.Launched {
			return aws.provider(t, "lost").Launch(t.Context(), []cloud.Request{r})[0]
		}
		aws.inject(faults{loseReplies: true})
		lost := launch(request)
		aws.inject(faults{lag: true})
		byToken, mismatched := launch(request), launch(changed)
		require.NoError(t, byToken.Err)
		for _, err := range []error{lost.Err, mismatched.Err} {
			require.Error(t, err)
			assert.Equal(t, cloud.Unknown, cloud.KindOf(err))
		}
		machines := []cloud.Machine{{ID: byToken.MachineID}, {Host: request.Host}}
		assert.Equal(t, []cloud.Terminated{{}, {}}, aws.provider(t, "lost").Terminate(t.Context(), machines), "not found yet is not gone")
		aws.inject(faults{})
		assert.Equal(t, byToken, launch(changed))
		requireListed(t, aws.provider(t, "lost"), 1)
	})
	run("fails only the refused launches, and never lists a part", func(t *testing.T) {
		provider := aws.provider(t, "batch")
		var requests []cloud.Request
		for range 8 {
			requests = append(requests, newRequest())
		}
		requests[1].Size.Name = "large"
		codes := map[string]string{requests[0].Host: "RequestLimitExceeded", requests[1].Host: "VcpuLimitExceeded"}
		aws.inject(faults{refuse: func(form url.Values) string { return codes[form.Get("ClientToken")] }})
		results := provider.Launch(t.Context(), requests)
		assert.Equal(t, cloud.Throttled, cloud.KindOf(results[0].Err))
		assert.Equal(t, cloud.Quota, cloud.KindOf(results[1].Err))
		requireListed(t, provider, 6)
		aws.inject(faults{halfList: true})
		machines, err := provider.List(t.Context())
		require.Error(t, err)
		assert.Empty(t, machines)
	})
}
