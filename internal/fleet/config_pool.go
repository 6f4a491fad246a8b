package fleet

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

func (c change) applyPool(by string, settings model.Pool) (changes []model.Change, refusal string) {
	name := settings.Name
	pool := c.Pools.Get(name)
	if pool == nil {
		pool = &store.Pool{Name: name}
		changes = []model.Change{{Subject: "pool " + name, New: "new, with provider " + string(settings.Provider)}}
		c.Record("pool.created", name, name, "applied by "+by)
	} else {
		if pool.Settings.Provider != settings.Provider && c.PoolInUse(name) {
			return nil, fmt.Sprintf("pool %s has hosts or tasks of provider %s: let it empty first, or make a pool with another name", name, pool.Settings.Provider)
		}
		if whereabouts(&pool.Settings) != whereabouts(&settings) && slices.ContainsFunc(c.LiveHosts(name), func(h *record.Host) bool { return h.MachineID != "" }) {
			return nil, fmt.Sprintf("pool %s has machines that another region, endpoint or plug-in could not end: let it empty first, or make a pool with another name", name)
		}
		changes = spec.DiffPool(pool.Settings, settings)
		if pool.Deleting {
			changes = append(changes, model.Change{Subject: "pool " + name, Field: "deleting", Old: "true", New: "false"})
		}
		if len(changes) == 0 {
			return nil, ""
		}
		c.Record("pool.updated", name, name, fmt.Sprintf("%s changed %s", by, describeChanges(changes)))
		if pool.Settings.RunAs != settings.RunAs {
			changes = append(changes, c.drainAll(name, "run_as has changed, and its agent still uses the old account")...)
		}
	}
	if !reflect.DeepEqual(launchSettings(&pool.Settings), launchSettings(&settings)) {
		// The change may be the cure.
		pool.Trouble = record.Trouble{Trouble: model.Trouble{Shortfall: pool.Trouble.Shortfall}}
	}
	pool.Settings, pool.Deleting = settings, false
	c.poolChanged(pool)
	return changes, ""
}

// whereabouts says where a pool's machines are looked for.
func whereabouts(p *model.Pool) string {
	switch {
	case p.EC2 != nil:
		return p.EC2.Region + " " + p.EC2.Endpoint
	case p.Exec != nil:
		return p.Exec.Plugin
	}
	return ""
}

// launchSettings keeps only what bears on whether a launch works.
func launchSettings(p *model.Pool) model.Pool {
	return model.Pool{Sizes: p.Sizes, Local: p.Local, EC2: p.EC2, Exec: p.Exec, BootTimeout: p.BootTimeout, MaxBootFailures: p.MaxBootFailures}
}

func (c change) drainAll(pool, reason string) []model.Change {
	drained := 0
	for _, h := range c.LiveHosts(pool) {
		if h.State.Up() && !h.Draining {
			c.drain(h, reason)
			drained++
		}
	}
	if drained == 0 {
		return nil
	}
	return []model.Change{{Subject: "pool " + pool, Field: "hosts", Old: fmt.Sprintf("%d in service", drained), New: "draining, to be replaced"}}
}

func (c change) poolChanged(pool *store.Pool) {
	// Plans made with the old settings are void.
	pool.Epoch++
	c.Pools.Save(pool.Name, pool)
	c.SettingsChanged()
	c.WakeDispatch()
	c.Prompt(model.JobAllocate, pool.Name)
	if pool.Settings.Physical() {
		c.Prompt(model.JobIdleSubmit, pool.Name)
	}
}
