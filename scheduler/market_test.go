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

// newMarket has one-slot sizes, each dearer than the last.
func newMarket(names ...string) *fleet {
	f := newFleet()
	f.Pool.Sizes = nil
	for i, name := range names {
		f.AddSize(name, cores(1), float64(i+1))
	}
	return f
}

func (f *fleet) orders() map[string]int { return sizesOrdered(scheduler.Allocate(f.Snapshot)) }

func (f *fleet) backOff(size, location string, left time.Duration) {
	f.Trouble.Backoffs = append(f.Trouble.Backoffs, model.Backoff{Size: size, Location: location, Until: f.Now.Add(left), Reason: "none left"})
}

func TestManySmallOrdersEndNearOneLargeOne(t *testing.T) {
	for _, strategy := range []model.Strategy{model.StrategyCapacity, model.StrategyWeighted, model.StrategyDecay} {
		f := newMarket("a", "b", "c", "d")
		f.Pool.Strategy = strategy
		got := map[string]int{}
		for range 100 {
			f.Enqueue(1, scheduler.Task{})
			launch := scheduler.Allocate(f.Snapshot).Launch
			require.Len(t, launch, 1)
			f.AddHost(launch[0].Size)
			got[launch[0].Size.Name]++
		}
		f.Hosts = nil
		assert.InDeltaMapValues(t, f.orders(), got, 2, strategy)
	}
}

func TestTasksOfSeveralShapesShareTheCheapestMachine(t *testing.T) {
	f := newMarket("small")
	f.AddSize("medium", cores(4), 4)
	f.AddSize("large", cores(8), 7)
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(4)}})
	f.Enqueue(4, scheduler.Task{})
	assert.Equal(t, map[string]int{"large": 1}, f.orders())
}

func TestASizeIsBackedOffOnlyWhereItRanOut(t *testing.T) {
	f := newMarket("spot", "on-demand")
	f.Locations = []string{"a", "b"}
	f.Enqueue(2, scheduler.Task{})
	require.Len(t, scheduler.Allocate(f.Snapshot).Launch, 2, "hosts are spread over the zones")

	f.backOff("spot", "a", time.Minute)
	launch := scheduler.Allocate(f.Snapshot).Launch
	assert.Equal(t, []any{1, "spot", "b", 2}, []any{len(launch), launch[0].Size.Name, launch[0].Location, launch[0].Count})
	f.backOff("spot", "b", 2*time.Minute)
	assert.Equal(t, map[string]int{"on-demand": 2}, f.orders())

	f.backOff("on-demand", "", time.Hour)
	plan := scheduler.Allocate(f.Snapshot)
	assert.Empty(t, plan.Launch)
	assert.InDelta(t, 2, plan.Short, 0)
	assert.Contains(t, plan.Refusals[0], "every size that would do is backed off")
	assert.Equal(t, f.Now.Add(time.Minute), plan.Next)
}

func TestAnOrderGoesThroughTheWholeListBeforeASizeComesRoundAgain(t *testing.T) {
	f := newMarket("spot1", "spot2", "on-demand")
	f.Enqueue(1, scheduler.Task{})
	f.backOff("spot1", "", -time.Second)
	f.backOff("spot2", "", time.Second)
	assert.Equal(t, map[string]int{"spot1": 1}, f.orders())
	f.Trouble.FallingBack = true
	assert.Equal(t, map[string]int{"on-demand": 1}, f.orders())
	f.backOff("on-demand", "", time.Second)
	assert.Equal(t, map[string]int{"spot1": 1}, f.orders())
}

func TestAvailabilityOrdersTheList(t *testing.T) {
	f := newMarket("low", "medium", "plain")
	f.Pool.Strategy, f.Pool.Sizes[0].Availability, f.Pool.Sizes[1].Availability = model.StrategyWeighted, model.AvailabilityLow, model.AvailabilityMedium
	f.Enqueue(100, scheduler.Task{})
	assert.Equal(t, map[string]int{"plain": 75, "medium": 25}, f.orders())
	f.backOff("plain", "", time.Minute)
	f.backOff("medium", "", time.Minute)
	assert.Equal(t, map[string]int{"low": 100}, f.orders())
}

func TestTheSpendingLimitCountsEveryBilledHost(t *testing.T) {
	f := newMarket("a", "b")
	f.Pool.MaxHourlySpend = 3.5
	f.AddHost(f.Pool.Sizes[0]).State = model.HostDecommissioned
	f.Enqueue(9, scheduler.Task{})
	plan := scheduler.Allocate(f.Snapshot)
	assert.Equal(t, map[string]int{"a": 2}, sizesOrdered(plan))
	assert.Contains(t, plan.Refusals[0], "max_hourly_spend 3.5")
}

func TestDrawdownPrefersTheDearerAndCountsSlots(t *testing.T) {
	f := newFleet()
	f.AddIdle(time.Hour)
	dear := f.AddIdle(time.Hour)
	dear.Price, dear.Capacity = 9, cores(8)
	f.AddIdle(time.Minute).Capacity = cores(2)
	assert.Equal(t, []string{"h2"}, hostsNamed(retiredBy(scheduler.Drawdown(f.Snapshot, scheduler.Cap{Hosts: 2}))))
	assert.Equal(t, []string{"h1", "h3"}, hostsNamed(retiredBy(scheduler.Drawdown(f.Snapshot, scheduler.Cap{Slots: 4}))))
}

func TestASingleUseHostHoldsOneTask(t *testing.T) {
	f := newFleet()
	f.Pool.SingleUse, f.Pool.Sizes[0].Resources = true, cores(4)
	f.AddIdle(0).SingleUse = true
	f.Enqueue(3, scheduler.Task{})
	assert.Equal(t, map[string]int{"small": 2}, f.orders())
	assert.Equal(t, []string{"1:h1"}, f.placed())
}

func TestOldHostsAreReplacedAFewAtATime(t *testing.T) {
	f := newFleet()
	f.Image, f.Pool.ReplaceAtOnce, f.Pool.MaxAge = "new", 2, model.Duration(24*time.Hour)
	f.AddBusy("build", time.Minute)
	f.AddIdle(time.Minute)
	f.AddIdle(time.Hour)
	f.AddIdle(25 * time.Hour).Image = "new"
	drained := func() []string { return hostsNamed(scheduler.Allocate(f.Snapshot).Drain) }
	assert.Equal(t, []string{"h4", "h3", "h2"}, drained())

	f.host("h4").Draining, f.host("h3").Draining = true, true
	f.AddHost(f.Pool.Sizes[0]).Image = "new"
	assert.Empty(t, drained(), "one is draining and one replacement is booting")
	f.Hosts, f.Pool.MinHosts = f.Hosts[:2], 4
	assert.Empty(t, drained(), "two replacements are being ordered")
	f.Pool.MinHosts, f.Trouble.BootFailures = 0, 1
	assert.Empty(t, drained(), "the new image may be broken")
}
