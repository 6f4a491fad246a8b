package server

import (
	"context"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/cloud"
	"github.com/musterfleet/muster/internal/cloud/local"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/units"
	"github.com/musterfleet/muster/model"
)

func providers(executable string) units.Providers {
	return func(_ context.Context, settings *fleet.Settings, pool *model.Pool) (cloud.Provider, error) {
		scope := cloud.Scope{Installation: settings.Installation, Pool: *pool}
		if pool.Provider == model.ProviderLocal {
			return local.New(scope, settings.LocalDir, executable), nil
		}
		return nil, errors.Errorf("pool %s has provider %q, which this Muster cannot launch hosts with", pool.Name, pool.Provider)
	}
}
