package spec

import (
	"maps"
	"regexp"
	"time"

	"github.com/musterfleet/muster/model"
)

const (
	maxHosts     = 100_000
	maxSpare     = 1_000_000
	maxSizes     = 100
	maxPrice     = 100_000
	maxFailures  = 1000
	minHeartbeat = 2 * time.Second
	maxKillGrace = model.Duration(time.Hour)
	maxOutput    = 1 * model.GiB
)

var accountPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,31}$`)

func (c *checker) pool(path string, pool *model.Pool) {
	fillPool(pool)
	c.resources(path+".slot", &pool.Slot)
	c.scaling(path, pool)
	c.placement(path, pool)
	c.forecast(path, pool)
	c.timeouts(path, pool)
	checkRange(c, path+".max_output", pool.MaxOutput, model.KiB, maxOutput)
	checkRange(c, path+".quarantine_after", pool.QuarantineAfter, 0, maxFailures)
	if !checkChoice(c, path+".provider", "provider", &pool.Provider, model.ProviderLocal, model.ProviderEC2, model.ProviderExec, model.ProviderStatic) {
		return
	}
	if pool.Physical() {
		c.physicalPool(path, pool)
	} else {
		c.launchedPool(path, pool)
	}
}

// fillPool sets the defaults of the settings for which zero has no meaning.
func fillPool(pool *model.Pool) {
	defaults := model.NewPool(pool.Name, pool.Provider)
	setDefault(&pool.Slot.CPUs, defaults.Slot.CPUs)
	setDefault(&pool.Slot.Memory, defaults.Slot.Memory)
	setDefault(&pool.Strategy, defaults.Strategy)
	setDefault(&pool.Placement, defaults.Placement)
	setDefault(&pool.CapacityBackoff, defaults.CapacityBackoff)
	setDefault(&pool.RateLimit, defaults.RateLimit)
	setDefault(&pool.ProbeInterval, defaults.ProbeInterval)
	setDefault(&pool.WaitPrice, defaults.WaitPrice)
	setDefault(&pool.Policy, defaults.Policy)
	setDefault(&pool.Utilization.TargetTime, defaults.Utilization.TargetTime)
	setDefault(&pool.BootTimeout, defaults.BootTimeout)
	setDefault(&pool.HeartbeatTimeout, defaults.HeartbeatTimeout)
	setDefault(&pool.AbandonAfter, defaults.AbandonAfter)
	setDefault(&pool.OrphanGrace, defaults.OrphanGrace)
	setDefault(&pool.MaxOutput, defaults.MaxOutput)
	dropEmptyList(&pool.Sizes)
	dropEmptyList(&pool.Shares)
	dropEmptyList(&pool.IdleTasks)
	dropEmptyMap(&pool.Labels)
}

func (c *checker) scaling(path string, pool *model.Pool) {
	checkChoice(c, path+".strategy", "strategy", &pool.Strategy, model.StrategyPrice, model.StrategyCapacity, model.StrategyWeighted, model.StrategyDecay)
	checkChoice(c, path+".policy", "policy", &pool.Policy, model.PolicyForecast, model.PolicyReactive, model.PolicyUtilization)
	c.duration(path+".utilization.target_time", pool.Utilization.TargetTime, time.Second)
	checkRange(c, path+".utilization.future_fraction", pool.Utilization.FutureFraction, 0, 1)
}

func (c *checker) timeouts(path string, pool *model.Pool) {
	c.duration(path+".idle_timeout", pool.IdleTimeout, 0)
	c.duration(path+".min_idle", pool.MinIdle, 0)
	c.duration(path+".boot_timeout", pool.BootTimeout, time.Second)
	c.duration(path+".heartbeat_timeout", pool.HeartbeatTimeout, minHeartbeat)
	c.duration(path+".abandon_after", pool.AbandonAfter, time.Second)
	c.duration(path+".orphan_grace", pool.OrphanGrace, time.Second)
	checkRange(c, path+".kill_grace", pool.KillGrace, 0, maxKillGrace)
}

func (c *checker) launchedPool(path string, pool *model.Pool) {
	c.refuseSettings(path, pool, physicalSettings(pool))
	checkRange(c, path+".min_hosts", pool.MinHosts, 0, maxHosts)
	checkRange(c, path+".max_hosts", pool.MaxHosts, 0, maxHosts)
	if pool.MinHosts > pool.MaxHosts && pool.MaxHosts >= 0 {
		c.addf(path+".min_hosts", "%d is more than max_hosts, which is %d: lower it or raise max_hosts",
			pool.MinHosts, pool.MaxHosts)
	}
	checkRange(c, path+".spare", pool.Spare, 0, maxSpare)
	c.labels(path+".labels", pool.Labels, checkLabel)
	if pool.RunAs != "" && !accountPattern.MatchString(pool.RunAs) {
		c.addf(path+".run_as", "%s is not an account name: write one such as muster-task", quote(pool.RunAs))
	}
	if pool.Provider == model.ProviderLocal {
		c.localPool(path, pool)
	}
	c.sizes(path+".sizes", pool)
	c.cloudPool(path, pool)
}

func (c *checker) localPool(path string, pool *model.Pool) {
	if len(pool.Sizes) == 0 {
		size := model.Size{Name: "default", Resources: pool.Slot}
		size.Devices = maps.Clone(size.Devices)
		pool.Sizes = []model.Size{size}
	}
	if pool.Local == nil {
		return
	}
	c.duration(path+".local.boot_time", pool.Local.BootTime, 0)
	if pool.Local.BootTime >= pool.BootTimeout {
		c.addf(path+".local.boot_time", "no host would join within boot_timeout, which is %s: lower it or raise boot_timeout",
			pool.BootTimeout)
	}
}

func (c *checker) sizes(path string, pool *model.Pool) {
	if !c.atMost(path, len(pool.Sizes), maxSizes, "sizes") {
		return
	}
	seen := map[string]string{}
	for i := range pool.Sizes {
		at, size := itemPath(path, i), &pool.Sizes[i]
		c.uniqueName(at, "size", size.Name, seen)
		c.resources(at, &size.Resources)
		checkRange(c, at+".price", size.Price, 0, maxPrice)
		c.zones(at+".zones", size)
		c.sizeOffer(at, size)
		if !leftToProvider(pool, size) && !size.Holds(pool.Slot) {
			c.addf(at+shortfall(size.Resources, pool.Slot),
				"the size (%s) does not hold one slot (%s): give it more, or make the slot smaller", size.Resources, pool.Slot)
		}
	}
}

func shortfall(size, slot model.Resources) string {
	switch {
	case size.CPUs < slot.CPUs:
		return ".cpus"
	case size.Memory < slot.Memory:
		return ".memory"
	default:
		return ".devices"
	}
}
