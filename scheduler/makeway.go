package scheduler

import (
	"fmt"
	"maps"
	"slices"

	"github.com/musterfleet/muster/internal/record"
)

// makeWay drains idle hosts that no waiting task can use while they fill a host limit that keeps out the hosts
// that one could. Neither the idle timer, spare nor min_hosts keeps such a host, or the task might wait for ever.
func (r *hostReview) makeWay() {
	crowded := slices.ContainsFunc(r.p.outcomes, func(o batchOutcome) bool { return o.crowded > 0 })
	stuck := r.p.stuckGroups()
	if !crowded && len(stuck) == 0 {
		return
	}
	before := len(r.drained)
	useless := r.makeWayInGroups(r.uselessHosts(), stuck)
	if crowded && len(useless) > 0 {
		r.makeWayInPool(useless)
	}
	going := map[*record.Host]bool{}
	for _, reviewed := range r.drained[before:] {
		going[reviewed.host] = true
	}
	isGoing := func(reviewed reviewedHost) bool { return going[reviewed.host] }
	r.retire, r.spared = slices.DeleteFunc(r.retire, isGoing), slices.DeleteFunc(r.spared, isGoing)
}

// uselessHosts returns, best first, the hosts that no task needs and no rule spares. It notes when more may be.
func (r *hostReview) uselessHosts() []reviewedHost {
	var useless []reviewedHost
	for _, list := range [][]reviewedHost{r.retire, r.spared} {
		for _, reviewed := range list {
			if reviewed.need == neededForTasks {
				continue
			}
			if held := reprieveOf(r.p, reviewed.host, notNeeded, Cap{}); held.granted() {
				r.next = SoonerOf(r.next, held.until)
			} else {
				useless = append(useless, reviewed)
			}
		}
	}
	slices.SortFunc(useless, compareRetirement)
	return useless
}

// makeWayInGroups drains one host of each stuck group, and returns the hosts that it left.
func (r *hostReview) makeWayInGroups(useless []reviewedHost, stuck map[string]bool) (left []reviewedHost) {
	for _, reviewed := range useless {
		for _, group := range reviewed.host.Groups {
			if stuck[group.ID] && group.LeavingAt.IsZero() {
				delete(stuck, group.ID)
				reviewed.blocks = fmt.Sprintf("group %s's max_hosts %d", group.ID, r.p.s.Groups[group.ID].MaxHosts)
			}
		}
		if reviewed.blocks == "" {
			left = append(left, reviewed)
		} else {
			r.drained = append(r.drained, reviewed)
		}
	}
	return left
}

func (r *hostReview) makeWayInPool(useless []reviewedHost) {
	p := r.p
	// Hosts on their way out will free their places, and must not be made way for twice.
	places := p.s.Pool.MaxHosts - p.census.billed - len(p.orders) + p.census.decommissioned + len(r.drained)
	lacking := p.hostsLacking(max(places+len(useless), 0))
	if lacking <= max(places, 0) {
		return
	}
	for _, reviewed := range useless[:lacking-places] {
		reviewed.blocks = fmt.Sprintf("max_hosts %d", p.s.Pool.MaxHosts)
		r.drained = append(r.drained, reviewed)
	}
}

// stuckGroups returns the groups at their host limit with a task that none of their hosts would ever hold.
func (p *packing) stuckGroups() map[string]bool {
	stuck := map[string]bool{}
	for i, batch := range p.demand.batches {
		holds := func(bin int) bool { return p.wouldHold(&p.bins[bin], batch.shape) }
		if p.outcomes[i].limited > 0 && !slices.ContainsFunc(p.members[batch.group], holds) {
			stuck[batch.group] = true
		}
	}
	return stuck
}

// hostsLacking returns how many more hosts, up to limit, the tasks that max_hosts crowds out would take.
func (p *packing) hostsLacking(limit int) int {
	extra := &packing{s: p.s, demand: p.demand, market: p.market}
	if !p.market.probing {
		extra.market.hosts = limit
	}
	extra.reset(nil)
	maps.Copy(extra.entered, p.entered)
	for i, batch := range p.demand.batches {
		extra.packWanted(batch, p.outcomes[i].crowded, &extra.outcomes[i])
	}
	return len(extra.orders)
}
