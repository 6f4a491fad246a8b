package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/words"
	"github.com/musterfleet/muster/model"
)

// Allocation is the plan for a pool's size.
type Allocation struct {
	// Launch holds the hosts to order, the most urgent first. Each must be stored with its size's resources as
	// its capacity and with the pool's labels, or the next run will not see what it is good for.
	Launch []Launch
	// Drawdown is set when Drawdown, given this cap, has a host to retire.
	Drawdown *Cap
	// Drain holds the hosts to replace, for their age or their image.
	Drain []Verdict
	// Short is the slots that are wanted and cannot be ordered now. The first refusal says why.
	Short float64
	// Summary is one sentence with the numbers.
	Summary string
	// Refusals says what demand was not ordered, and why.
	Refusals []string
	// Next is when an idle timer or a rule that spares a host runs out, or zero if none is running.
	Next time.Time
}

// Launch is an order for hosts of one size.
type Launch struct {
	Size     model.Size
	Location string
	Count    int
	Reason   string
}

// sizingPolicy is the part of sizing that a pool chooses. Fitting, limits and the idle timer are common to all.
type sizingPolicy interface {
	// want says how many tasks of each batch, and how many spare slots, should have room now.
	want(s *Snapshot, d *demand)
	// orderReason says why hosts are ordered for so many tasks.
	orderReason(s *Snapshot, tasks int) string
	// spareReason says why hosts are ordered when the pool is so many free slots short.
	spareReason(s *Snapshot, short int) string
	// recheck returns when the policy may want something else though nothing has happened, or zero.
	recheck(p *packing) time.Time
	// surplus returns a cap that does not wait for idle_timeout, or nil.
	surplus(p *packing) *Cap
}

// sizePool asks the pool's policy what it wants, and finds room for that.
func sizePool(s *Snapshot) (sizingPolicy, *packing) {
	var policy sizingPolicy = reactive{}
	switch {
	case s.Pool.Physical():
	case s.Pool.Policy == model.PolicyUtilization:
		policy = &utilization{}
	case s.Pool.Policy == model.PolicyForecast:
		policy = &forecastPolicy{}
	}
	d := readDemand(s)
	policy.want(s, d)
	return policy, packDemand(s, d)
}

// Allocate decides how many hosts of which sizes a pool should order, and whether it should be drawn down.
func Allocate(s Snapshot) Allocation { return planOf(sizePool(&s)) }

func planOf(policy sizingPolicy, p *packing) Allocation {
	s := p.s
	plan := Allocation{Launch: launchesOf(policy, p), Refusals: refusalsOf(p)}
	retiring := 0
	if !s.Pool.Physical() {
		var ageing time.Time
		plan.Drawdown, retiring, plan.Next = chooseCap(policy, p)
		plan.Drain, ageing = hostsToReplace(s, p.census.up, len(p.orders))
		plan.Next, plan.Short = SoonerOf(SoonerOf(plan.Next, ageing), policy.recheck(p)), p.short()
		if plan.Short > 0 {
			plan.Next = SoonerOf(plan.Next, p.market.next)
		}
	}
	plan.Summary = summaryOf(p, retiring)
	return plan
}

// chooseCap returns the idle timer's cap or the policy's, whichever retires more, and how many hosts that is.
func chooseCap(policy sizingPolicy, p *packing) (chosen *Cap, retiring int, next time.Time) {
	idle := Cap{IdleFor: p.s.idleTimeout(), KeepNeeded: true}
	review := reviewHosts(p, idle, false)
	expired := min(len(review.retire), review.budget(0))
	retiring, next = expired+len(review.drained), review.next
	if retiring > 0 {
		idle.Hosts = max(p.census.up-retiring, p.s.minHosts())
		idle.Reason = idleCapReason(p.s, expired, len(review.drained))
		chosen = &idle
	}
	if surplus := policy.surplus(p); surplus != nil {
		review = reviewHosts(p, *surplus, false)
		budget := review.budget(surplus.Hosts)
		if budget > 0 {
			next = SoonerOf(next, review.next)
		}
		if n := min(len(review.retire), budget); n > expired {
			chosen, retiring = surplus, n+len(review.drained)
		}
	}
	return chosen, retiring, next
}

func idleCapReason(s *Snapshot, expired, drained int) string {
	switch {
	case expired == 0:
		return words.Count(drained, "empty host") + " must be drained or replaced"
	case s.Deleting:
		return "the pool is being deleted"
	}
	return fmt.Sprintf("%s reached idle_timeout %s", words.Count(expired, "host"), s.Pool.IdleTimeout)
}

// short returns the slots that are wanted but cannot be ordered.
func (p *packing) short() float64 {
	slots := float64(max(p.spareShort, p.minShort))
	for i, batch := range p.demand.batches {
		slots += float64(p.outcomes[i].Refused) * batch.class.slots
	}
	return slots
}

// launchesOf groups the orders into launches. Each host goes to the location with the fewest hosts, among those where
// its size is available.
func launchesOf(policy sizingPolicy, p *packing) []Launch {
	if len(p.orders) == 0 {
		return nil
	}
	type kind struct {
		hostOrder
		location string
	}
	var launches []Launch
	kinds, hostsIn := map[kind]int{}, map[string]int{}
	for i := range p.s.Hosts {
		hostsIn[p.s.Hosts[i].Location]++
	}
	for _, order := range p.orders {
		size := p.s.Pool.Sizes[order.size]
		locations, _ := p.market.locations(size.Name)
		location := slices.MinFunc(locations, func(a, b string) int { return hostsIn[a] - hostsIn[b] })
		hostsIn[location]++
		i, known := kinds[kind{order, location}]
		if !known {
			i, kinds[kind{order, location}] = len(launches), len(launches)
			launches = append(launches, Launch{Size: size, Location: location, Reason: launchReason(policy, p, order.purpose)})
		}
		launches[i].Count++
	}
	return launches
}

func launchReason(policy sizingPolicy, p *packing, purpose orderPurpose) string {
	switch purpose {
	case forTasks:
		return policy.orderReason(p.s, p.onOrders[neededForTasks])
	case forSpare:
		return policy.spareReason(p.s, p.onOrders[neededForSpare]+p.spareShort)
	default:
		return fmt.Sprintf("min_hosts is %d, with %s up", p.s.minHosts(), words.Count(p.census.up, "host"))
	}
}

func summaryOf(p *packing, retiring int) string {
	ready, deferred := 0, 0
	for _, outcome := range p.outcomes {
		ready += outcome.Ready()
		deferred += outcome.Deferred
	}
	var actions []string
	if len(p.orders) > 0 {
		actions = append(actions, "ordering "+words.Count(len(p.orders), "host"))
	}
	if retiring > 0 {
		actions = append(actions, "retiring "+words.Count(retiring, "host"))
	}
	if deferred > 0 {
		actions = append(actions, "leaving "+words.Count(deferred, "task")+" to follow others")
	}
	if len(actions) == 0 {
		actions = append(actions, "nothing to order or retire")
	}
	queue := words.Count(len(p.s.Queue), "task") + " queued"
	if ready < len(p.s.Queue) && !p.s.Pool.Physical() {
		queue += fmt.Sprintf(" (%d ready)", ready)
	}
	return fmt.Sprintf("%s and %s up (%d busy, %d starting): %s",
		queue, words.Count(p.census.up, "host"), p.census.busy, p.census.starting, strings.Join(actions, ", "))
}
