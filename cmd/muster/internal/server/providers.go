package server

import (
	"context"
	"reflect"
	"sync"

	"github.com/pkg/errors"
	"golang.org/x/time/rate"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/ec2"
	"github.com/musterfleet/muster/cloud/exec"
	"github.com/musterfleet/muster/cloud/local"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/plugin"
	"github.com/musterfleet/muster/model"
)

// providers keeps each pool's provider while its settings stand, and with it its credentials and its rate limit.
type providers struct {
	executable string
	plugins    plugin.Folder

	mutex sync.Mutex
	built map[string]builtProvider
}

type builtProvider struct {
	cloud.Provider
	pool     model.Pool
	localDir string
}

func (p *providers) forPool(ctx context.Context, settings *fleet.Settings, pool *model.Pool) (cloud.Provider, error) {
	p.mutex.Lock()
	known := p.built[pool.Name]
	p.mutex.Unlock()
	if known.Provider != nil && known.localDir == settings.LocalDir && reflect.DeepEqual(&known.pool, pool) {
		return known.Provider, nil
	}
	// A second's worth of calls may go at once.
	limiter := rate.NewLimiter(rate.Limit(pool.RateLimit), max(int(pool.RateLimit), 1))
	provider, err := p.build(ctx, cloud.Scope{Installation: settings.Installation, Pool: *pool, Limiter: limiter}, settings.LocalDir)
	if err != nil {
		return nil, err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.built == nil {
		p.built = map[string]builtProvider{}
	}
	p.built[pool.Name] = builtProvider{Provider: provider, pool: *pool, localDir: settings.LocalDir}
	return provider, nil
}

func (p *providers) build(ctx context.Context, scope cloud.Scope, localDir string) (cloud.Provider, error) {
	switch scope.Pool.Provider {
	case model.ProviderEC2:
		return ec2.New(ctx, scope)
	case model.ProviderLocal:
		return local.New(scope, localDir, p.executable), nil
	case model.ProviderExec:
		return exec.New(scope, p.plugins), nil
	default:
		return nil, errors.Errorf("pool %s has provider %q, which this Muster cannot launch hosts with", scope.Pool.Name, scope.Pool.Provider)
	}
}

func (p *providers) describe(ctx context.Context, pool *model.Pool, types []string) (map[string]model.Resources, error) {
	provider, err := p.build(ctx, cloud.Scope{Pool: *pool}, "")
	if describer, ok := provider.(cloud.Describer); ok && err == nil {
		return describer.Describe(ctx, types)
	}
	return nil, err
}
