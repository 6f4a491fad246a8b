package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func inMinutes(n float64) time.Duration { return time.Duration(n * float64(time.Minute)) }

func newUtilizationFleet() *fleet {
	f := newFleet()
	f.Pool.Policy = model.PolicyUtilization
	return f
}

func TestUtilizationOrders(t *testing.T) {
	type busy [2]float64 // estimate and elapsed, in minutes
	for name, c := range map[string]struct {
		busy        []busy
		deviation   float64
		short, long int
		shortSum    float64
		group       string
		tune        func(*fleet)
		order       int
	}{
		"one tiny task":       {short: 1, shortSum: 1.0 / 60, order: 1},
		"short tasks share":   {short: 5, shortSum: 63.75, order: 2},
		"long tasks":          {busy: []busy{{30, 0}, {1, 0}}, long: 5, order: 5},
		"raised to min_hosts": {busy: []busy{{30, 0}, {1, 0}}, long: 5, tune: func(f *fleet) { f.Pool.MinHosts = 10 }, order: 8},
		"held to max_hosts": {busy: []busy{{30, 0}, {1, 0}}, long: 9, order: 8,
			tune: func(f *fleet) { f.Pool.MaxHosts, f.Pool.Utilization.FutureFraction = 10, 0 }},
		"no slot soon free":  {busy: []busy{{240, 0}, {1, 0}}, short: 2, shortSum: 5.5, order: 1},
		"one slot soon free": {busy: []busy{{30, 15}, {10, 0}, {30, 30}, {60, 120}, {60, 0}}, long: 6, order: 5},
		"rounding up": {busy: []busy{{30, 40}, {30, 30}, {30, 20}, {30, 10}, {30, 0}}, short: 5, shortSum: 36.5, long: 3, order: 4,
			tune: func(f *fleet) { f.Pool.Utilization.RoundUp = true }},
		"overrunning tasks are not about to end": {busy: []busy{{10, 60}, {10, 60}, {15, 15}, {15, 15}}, deviation: 1,
			short: 3, shortSum: 90, long: 2, order: 4},
		"a group's host limit": {long: 10, group: "g", order: 2,
			tune: func(f *fleet) { f.Groups["g"] = scheduler.Group{MaxHosts: 2, Unfinished: 10} }},

		"an overrun of under 30 minutes still counts": {busy: []busy{{1, 29}, {1, 29}}, deviation: 0.1, long: 2, order: 1},
		"tasks that take no time":                     {short: 3, order: 1},
		"another bucket's slots do not count":         {busy: []busy{{1, 1}, {1, 1}}, long: 2, group: "g", order: 2},
		"a cordoned host's slot does not count": {busy: []busy{{1, 1}, {1, 1}}, long: 2, order: 2,
			tune: func(f *fleet) { f.Hosts[0].Cordoned = true }},
		"waiting without feedback": {short: 4, shortSum: 4, tune: func(f *fleet) { f.Now = f.Now.Add(time.Hour) }, order: 1},
		"feedback, but no more hosts than tasks": {short: 4, shortSum: 60, order: 4,
			tune: func(f *fleet) { f.Now, f.Pool.Utilization.Feedback = f.Now.Add(time.Hour), true }},
		"four slots to a host": {long: 9, order: 3, tune: func(f *fleet) { f.Pool.Sizes[0].Resources = cores(4) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newUtilizationFleet()
			for _, b := range c.busy {
				f.AddBusy(f.Taking(inMinutes(b[0]), inMinutes(c.deviation)), inMinutes(b[1]))
			}
			f.Enqueue(c.short, scheduler.Task{Name: f.Taking(inMinutes(c.shortSum/float64(max(c.short, 1))), 0), Shape: record.Shape{Group: c.group}})
			f.Enqueue(c.long, scheduler.Task{Name: f.Taking(time.Hour, 0), Shape: record.Shape{Group: c.group}})
			if c.tune != nil {
				c.tune(f)
			}
			plan := f.resize()
			assert.Equal(t, c.order, hostsOrdered(plan))
			assert.Nil(t, plan.Drawdown)
			assert.Empty(t, f.resize().Launch)
		})
	}
}

func TestUtilizationCap(t *testing.T) {
	twentyFree := func(tasks int, each time.Duration) *fleet {
		f := newUtilizationFleet()
		for range 20 {
			f.AddIdle(time.Minute)
		}
		f.Enqueue(tasks, scheduler.Task{Name: f.Taking(each, 0)})
		return f
	}
	for name, c := range map[string]struct {
		tasks         int
		each          time.Duration
		minHosts      int
		limit, remain int
	}{
		"an hour of work":           {tasks: 2, each: 30 * time.Minute, limit: 2, remain: 2},
		"needed hosts stay":         {tasks: 6, each: 10 * time.Minute, limit: 2, remain: 6},
		"no work":                   {},
		"no lower than min_hosts":   {minHosts: 5, limit: 5, remain: 5},
		"only long tasks are ready": {tasks: 3, each: time.Hour, remain: 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := twentyFree(c.tasks, c.each)
			f.Pool.MinHosts = c.minHosts
			plan := f.resize()
			assert.Empty(t, plan.Launch)
			require.NotNil(t, plan.Drawdown)
			assert.Equal(t, c.limit, plan.Drawdown.Hosts)
			assert.Zero(t, plan.Drawdown.IdleFor)
			assert.Equal(t, c.remain, f.up())
		})
	}
	t.Run("not at a quarter", func(t *testing.T) {
		assert.Nil(t, twentyFree(5, 30*time.Minute).resize().Drawdown)
	})
	t.Run("not in a run that orders", func(t *testing.T) {
		f := twentyFree(1, time.Minute)
		f.AddSize("large", cores(4), 0.17)
		f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(4)}})
		plan := f.resize()
		assert.Equal(t, 1, hostsOrdered(plan))
		assert.Nil(t, plan.Drawdown)
	})
}

func TestUtilizationCreditsFreeSlotsOnce(t *testing.T) {
	f := newUtilizationFleet()
	f.AddIdle(0)
	f.AddIdle(0)
	for _, group := range []string{"", "a", "b"} {
		f.Enqueue(2, scheduler.Task{Name: f.Taking(time.Hour, 0), Shape: record.Shape{Group: group}})
	}
	assert.Equal(t, 4, hostsOrdered(f.resize()))
}

func TestUtilizationOrdersForATaskThatNoHostWouldHold(t *testing.T) {
	f := newUtilizationFleet()
	f.AddSize("large", cores(4), 0.17)
	quick := f.Taking(time.Second, 0)
	for range 4 {
		f.AddBusy(quick, time.Second)
	}
	f.Enqueue(1, scheduler.Task{Name: quick})
	f.Enqueue(1, scheduler.Task{Name: quick, Shape: record.Shape{Resources: cores(4)}})
	assert.Equal(t, map[string]int{"large": 1}, sizesOrdered(f.resize()))
}
