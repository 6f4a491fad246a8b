package fleet_test

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

func withMinHosts(n int) *model.Config {
	pool := linux()
	pool.MinHosts = n
	return &model.Config{Pools: []model.Pool{pool}}
}

func TestUnchangedFileDoesNotUndoApply(t *testing.T) {
	p := start(t)
	require.True(t, must(p.Config.ApplyFile(p.ctx, "a.yaml", []byte("one"), withMinHosts(1))))
	must(p.Config.Apply(p.ctx, "root", withMinHosts(2), false))
	assert.Len(t, must(p.Config.Apply(p.ctx, "root", withMinHosts(5), true)), 1)
	for _, path := range []string{"a.yaml", "moved.yaml"} {
		assert.False(t, must(p.Config.ApplyFile(p.ctx, path, []byte("one"), withMinHosts(1))))
	}
	assert.Equal(t, 2, p.snapshot().Pool.MinHosts)
	assert.True(t, must(p.Config.ApplyFile(p.ctx, "a.yaml", []byte("three"), withMinHosts(3))))
	assert.Equal(t, 3, p.snapshot().Pool.MinHosts)
}

func TestDeletedPoolsDrainFirst(t *testing.T) {
	p := start(t)
	remove := func(pool string) bool {
		return must(p.Pools.RemoveIfDrained(p.ctx, pool, must(p.DB.Hosts.Live(p.ctx, pool))))
	}
	machine, launched := p.enrol("bench", 1), p.launch(1)[0]
	for pool, a := range map[string]*agent{"lab": machine, "linux": launched} {
		p.submitOne(pool)
		require.NoError(t, p.Pools.Delete(p.ctx, admin, pool))
		assert.ErrorContains(t, errOf(p.Tasks.Submit(p.ctx, batch(pool, model.TaskSpec{}))), "being deleted")
		require.False(t, remove(pool))
		a.exit(a.take(), 0)
	}
	assert.True(t, remove("lab"))
	assert.Equal(t, model.HostTerminated, p.host(machine.id).State)
	p.planDrawdown(0)()
	require.False(t, remove("linux"), "its host is still billed")
	must(p.Machines.RecordGone(p.ctx, p.snapshot().Hosts))
	assert.True(t, remove("linux"))
	p.refused(fleet.NotFound, errOf(p.View.Pools.Get(p.ctx, "linux")))
}

func TestTokensAreHashedAndRevokedEverywhere(t *testing.T) {
	// Time stands still, so only the notice of the revocation can clear a cache.
	p := startWithClock(t, clockwork.NewFakeClockAt(time.Now()))
	other, secret := p.another(), auth.NewSecret()
	token := must(p.Tokens.Add(p.ctx, "root", model.TokenSpec{User: "ann", Role: model.RoleSubmitter}, secret))
	stored := must(p.DB.Database().Collection("tokens").FindOne(p.ctx, struct{}{}).Raw()).String()
	require.Contains(t, stored, token.ID)
	assert.NotContains(t, stored, secret)
	assert.Equal(t, auth.User{User: "ann", Access: model.RoleSubmitter}, must(other.Tokens.Authenticate(p.ctx, secret)))

	must(p.Tokens.Revoke(p.ctx, admin, token.ID))
	p.refused(fleet.Unauthenticated, errOf(p.Tokens.Authenticate(p.ctx, secret)))
	require.Eventually(t, func() bool { return errOf(other.Tokens.Authenticate(p.ctx, secret)) != nil }, 15*time.Second, 10*time.Millisecond)
	p.refused(fleet.Unauthenticated, errOf(other.Tokens.Authenticate(p.ctx, secret)))
}
