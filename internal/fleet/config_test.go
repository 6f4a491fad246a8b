package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

func withMinHosts(n int) *model.Config {
	pool := linux()
	pool.MinHosts = n
	return &model.Config{Pools: []model.Pool{pool}}
}

func TestUnchangedFileDoesNotUndoApply(t *testing.T) {
	p := start(t)
	require.True(t, must(p.ApplyFile(p.ctx, "a.yaml", []byte("one"), withMinHosts(1))))
	must(p.Apply(p.ctx, "root", withMinHosts(2), false))
	assert.Len(t, must(p.Apply(p.ctx, "root", withMinHosts(5), true)), 1)
	for _, path := range []string{"a.yaml", "moved.yaml"} {
		assert.False(t, must(p.ApplyFile(p.ctx, path, []byte("one"), withMinHosts(1))))
	}
	assert.Equal(t, 2, p.snapshot().Pool.MinHosts)
	assert.True(t, must(p.ApplyFile(p.ctx, "a.yaml", []byte("three"), withMinHosts(3))))
	assert.Equal(t, 3, p.snapshot().Pool.MinHosts)
}

func TestDeletedPoolsDrainFirst(t *testing.T) {
	p := start(t)
	remove := func(pool string) bool {
		return must(p.RemoveIfDrained(p.ctx, pool, must(p.store.LiveHosts(p.ctx, pool))))
	}
	machine, launched := p.enrol("bench", 1), p.launch(1)[0]
	for pool, a := range map[string]*agent{"lab": machine, "linux": launched} {
		p.submitOne(pool)
		must(p.DeletePool(p.ctx, admin, pool))
		assert.ErrorContains(t, errOf(p.Submit(p.ctx, admin, batch(pool, model.TaskSpec{}))), "being deleted")
		require.False(t, remove(pool))
		a.exit(a.take(), 0)
	}
	assert.True(t, remove("lab"))
	assert.Equal(t, model.HostTerminated, p.host(machine.id).State)
	p.planDrawdown(0)()
	require.False(t, remove("linux"), "its host is still billed")
	must(p.RecordGone(p.ctx, p.snapshot().Hosts))
	assert.True(t, remove("linux"))
	p.refused(NotFound, errOf(p.Pool(p.ctx, "linux")))
}

func TestTokensAreHashedAndRevokedEverywhere(t *testing.T) {
	p := start(t)
	other, secret := p.another(), NewSecret()
	token := must(p.AddToken(p.ctx, "root", Caller{User: "ann", Role: model.RoleSubmitter}, secret))
	stored := must(p.store.Database().Collection("tokens").FindOne(p.ctx, struct{}{}).Raw()).String()
	require.Contains(t, stored, token.ID)
	assert.NotContains(t, stored, secret)
	assert.Equal(t, "ann", must(other.Authenticate(p.ctx, secret)).User)

	must(p.RevokeToken(p.ctx, admin, token.ID))
	p.refused(Unauthenticated, errOf(p.Authenticate(p.ctx, secret)))
	require.Eventually(t, func() bool { return errOf(other.Authenticate(p.ctx, secret)) != nil }, cacheLifetime/2, 10*time.Millisecond)
	p.refused(Unauthenticated, errOf(other.Authenticate(p.ctx, secret)))
}
