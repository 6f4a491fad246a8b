// Package unitstest runs the background jobs in tests.
package unitstest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/cloudtest"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units"
)

// Open returns the fleet's jobs, on an in-memory cloud, until the test ends. None runs before Start.
func Open(t testing.TB, f *fleet.Fleet) *units.Units {
	t.Helper()
	machines := cloudtest.New()
	u, err := units.Open(t.Context(), f, func(_ context.Context, settings *fleet.Settings, pool *model.Pool) (cloud.Provider, error) {
		return machines.Provider(cloud.Scope{Installation: settings.Installation, Pool: *pool}), nil
	})
	require.NoError(t, err)
	t.Cleanup(func() { u.Close(context.Background()) })
	return u
}
