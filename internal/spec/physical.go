package spec

import "github.com/musterfleet/muster/model"

const (
	maxIdleTemplates = 100
	notLaunched      = "its machines enrol themselves, so remove it"
)

// poolSetting is a setting that only some pools may have.
type poolSetting struct {
	name   string
	set    bool
	advice string
}

// refuseSettings refuses those that the pool's provider would ignore, so that nobody relies on them.
func (c *Checker) refuseSettings(path string, pool *model.Pool, settings []poolSetting) {
	for _, setting := range settings {
		if setting.set {
			c.Addf(path+"."+setting.name, "does not apply to %s: %s", poolKind(pool), setting.advice)
		}
	}
}

func launchSettings(pool *model.Pool) []poolSetting {
	const onAgent = "set it on each machine's agent instead"
	defaults := model.NewPool(pool.Name, pool.Provider)
	return []poolSetting{
		{"min_hosts", pool.MinHosts != 0, notLaunched},
		{"max_hosts", pool.MaxHosts != 0 && pool.MaxHosts != defaults.MaxHosts, notLaunched},
		{"sizes", len(pool.Sizes) > 0, notLaunched},
		{"spare", pool.Spare != 0, notLaunched},
		{"hourly_billing", pool.HourlyBilling, notLaunched},
		{"labels", len(pool.Labels) > 0, onAgent},
		{"run_as", pool.RunAs != "", onAgent},
	}
}

func physicalSettings(pool *model.Pool) []poolSetting {
	const onSource = "set it on the static pool whose tasks should overflow"
	defaults := model.NewPool(pool.Name, pool.Provider)
	return []poolSetting{
		{"idle_tasks", len(pool.IdleTasks) > 0, "only physical machines get idle work, so move it to a static pool"},
		{"overflow", pool.Overflow != "", onSource},
		{"overflow_wait", pool.OverflowWait != 0 && pool.OverflowWait != defaults.OverflowWait, onSource},
		{"boot", pool.Boot != nil, "only physical machines boot from the network, so move it to a static pool"},
	}
}

// physicalPool leaves it to the server to check that the overflow pool exists, as it may be in another file.
func (c *Checker) physicalPool(path string, pool *model.Pool) {
	c.refuseSettings(path, pool, launchSettings(pool))
	c.refuseSettings(path, pool, marketSettings(pool))
	if pool.Overflow != "" && c.Passes(path+".overflow", CheckName("pool", pool.Overflow)) && pool.Overflow == pool.Name {
		c.Addf(path+".overflow", "a pool cannot overflow into itself: name a pool that launches hosts")
	}
	c.Duration(path+".overflow_wait", pool.OverflowWait, 0)
	c.boot(path+".boot", pool.Boot)
	c.idleTemplates(path+".idle_tasks", pool.IdleTasks)
}

func (c *Checker) idleTemplates(path string, templates []model.IdleTemplate) {
	if !c.AtMost(path, len(templates), maxIdleTemplates, "idle tasks") {
		return
	}
	seen := map[string]string{}
	for i := range templates {
		at, template := ItemPath(path, i), &templates[i]
		DropEmptyMap(&template.Env)
		DropEmptyMap(&template.Selector)
		c.UniqueName(at, "idle task", template.Name, seen)
		c.Process(at, template.Command, template.Env)
		c.Resources(at, &template.Resources)
		c.Labels(at+".selector", template.Selector)
		c.Duration(at+".timeout", template.Timeout, 0)
		c.Duration(at+".cooldown", template.Cooldown, 0)
		c.boot(at+".boot", template.Boot)
		c.Pin(at, &template.Pin, template.Boot)
	}
}
