package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/model"
)

// Explain says why a queued task has no host, given its pool's hosts that are not terminated.
func Explain(task *Task, group Group, user User, pool *model.Pool, hosts []model.Host, short *model.Shortfall) string {
	if !user.mayRun(task) {
		return fmt.Sprintf("its slots (%g) and those that %s has running (%g) would pass their limit: max_slots is %g", task.Slots, task.User, user.Running, user.MaxSlots)
	}
	var example string
	var bootable, labelled, large, open, booting int
	for i := range hosts {
		host := &hosts[i]
		if !bootsAlike(host, task) {
			continue
		}
		if bootable++; !host.Labels.Match(task.Selector) {
			continue
		}
		labelled++
		switch {
		case !couldHold(host, task):
			continue
		case admits(host, task, group):
			return "a host has room for it, and it is waiting for its turn"
		case host.Open():
			open++
		case host.State == model.HostIntent || host.State == model.HostBooting:
			booting++
		case host.State == model.HostRunning:
			example = cmp.Or(host.Name, host.ID) + " is cordoned or draining"
		default:
			example = fmt.Sprintf("%s is %s (%s)", cmp.Or(host.Name, host.ID), host.State, host.Reason)
		}
		large++
	}
	switch {
	case group.MaxHosts > 0 && group.Hosts >= group.MaxHosts:
		return fmt.Sprintf("its group is on as many hosts as its max_hosts of %d allows, and they have no room", group.MaxHosts)
	case booting > 0:
		return fmt.Sprintf("no running host has room for it; hosts booting: %d", booting)
	case !pool.Physical() && large == 0 && !launchable(task, pool):
		return fmt.Sprintf("the settings of pool %s have changed, and no size now fits it: add one, or cancel the task", pool.Name)
	case !pool.Physical() && len(hosts) >= pool.MaxHosts:
		return fmt.Sprintf("no host has room for it, and pool %s is at its max_hosts of %d", pool.Name, pool.MaxHosts)
	case !pool.Physical() && short != nil:
		return short.Reason
	case !pool.Physical():
		return "no host has room for it, and none has been ordered for it yet"
	case len(hosts) == 0:
		return fmt.Sprintf("no machine has enrolled in pool %s: run muster agent --pool %s on one", pool.Name, pool.Name)
	case bootable == 0 && task.Kernel == OwnKernel:
		return fmt.Sprintf("it has a boot section, and no machine in pool %s boots from the network", pool.Name)
	case bootable == 0:
		return fmt.Sprintf("every machine in pool %s boots from the network: the task or the pool needs a boot.kernel, and the task no group", pool.Name)
	case labelled == 0:
		return fmt.Sprintf("no machine in pool %s has the labels %s", pool.Name, task.Selector)
	case large == 0 && task.Pin.Pinned():
		return fmt.Sprintf("no machine in pool %s has zones that hold %s with pin %s", pool.Name, task.Resources, task.Pin)
	case large == 0:
		return fmt.Sprintf("no machine in pool %s is large enough for %s", pool.Name, task.Resources)
	case open == 0:
		return "every machine that could run it is out of service: " + example
	default:
		return "every machine that could run it is busy"
	}
}

func launchable(task *Task, pool *model.Pool) bool {
	return pool.Labels.Match(task.Selector) && slices.ContainsFunc(pool.Sizes, func(size model.Size) bool { return SizeHolds(&size, nil, task.Pin, task.Resources) })
}
