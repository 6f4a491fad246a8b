package dispatch

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/store"
)

func TestEachPoolHasOneOwnerAmongTheServersThatAreUp(t *testing.T) {
	now := time.Now()
	server := func(id string, up, seen time.Duration) store.Server {
		return store.Server{ID: id, UpSince: now.Add(-up), Seen: now.Add(-seen)}
	}
	servers := []store.Server{server("a", time.Hour, 0), server("b", time.Hour, time.Second), server("dead", time.Hour, 4*time.Second)}
	a, b := owners{self: "a", others: rivals(servers, "a")}, owners{self: "b", others: rivals(servers, "b")}
	ownedByA := 0
	for i := range 100 {
		pool := fmt.Sprint("pool", i)
		require.NotEqual(t, a.owns(pool), b.owns(pool), pool)
		if a.owns(pool) {
			ownedByA++
		}
	}
	assert.InDelta(t, 50, ownedByA, 20)

	restarted := []store.Server{server("new", 0, 0), server("old", time.Hour, time.Second)}
	assert.Empty(t, rivals(restarted, "new"), "a server does not wait for its own last run")
}
