package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// reprieve is why a host stays. It is put into words only on demand, because Allocate just counts.
type reprieve struct {
	what         string    // empty when the host may go
	until        time.Time // zero when time alone does not end it
	spent, limit time.Duration
	setting      string
}

// before extends the reprieve while less than limit has passed since start.
func (r *reprieve) before(now, start time.Time, limit time.Duration, what, setting string) {
	if until := start.Add(limit); limit > 0 && now.Before(until) && until.After(r.until) {
		*r = reprieve{what: what, until: until, spent: now.Sub(start), limit: limit, setting: setting}
	}
}

// through extends the reprieve while limit or less has passed since start. It ends a millisecond later, which is
// the finest time that is stored.
func (r *reprieve) through(now, start time.Time, limit time.Duration, what, setting string) {
	if last := start.Add(limit); limit > 0 && !now.After(last) && !last.Before(r.until) {
		*r = reprieve{what: what, until: last.Add(time.Millisecond), spent: now.Sub(start), limit: limit, setting: setting}
	}
}

func (r reprieve) granted() bool { return r.what != "" }

func (r reprieve) String() string {
	if r.until.IsZero() {
		return r.what
	}
	text := r.what + " for " + spanOf(r.spent) + ", and is spared for " + model.Duration(r.limit).String()
	if r.setting != "" {
		text += " (" + r.setting + ")"
	}
	return text
}

type reviewedHost struct {
	host     *record.Host
	need     hostNeed
	reprieve reprieve
	blocks   string // the limit under which it takes a place that a waiting task needs
}

// hostReview sorts the hosts that are up by what a cap does to them.
type hostReview struct {
	p                       *packing
	retire, drained, spared []reviewedHost
	next                    time.Time
}

// reviewHosts leaves out the busy hosts, which no cap touches, unless they are wanted among the spared.
func reviewHosts(p *packing, limit Cap, withBusy bool) hostReview {
	reviewed := p.census.up
	if !withBusy {
		reviewed -= p.census.busy
	}
	if reviewed == 0 {
		return hostReview{p: p}
	}
	needs := make([]hostNeed, len(p.s.Hosts))
	for i := range p.bins {
		if bin := &p.bins[i]; bin.host >= 0 {
			needs[bin.host] = bin.need
		}
	}
	review := hostReview{p: p, spared: make([]reviewedHost, 0, reviewed)}
	for i := range p.s.Hosts {
		host := &p.s.Hosts[i]
		if !host.State.Up() || !withBusy && host.Busy() {
			continue
		}
		r := reviewedHost{host: host, need: needs[i], reprieve: reprieveOf(p, host, needs[i], limit)}
		switch {
		case r.reprieve.granted():
			review.spared = append(review.spared, r)
		case host.Draining:
			review.drained = append(review.drained, r)
		default:
			review.retire = append(review.retire, r)
		}
	}
	review.makeWay()
	slices.SortFunc(review.retire, compareRetirement)
	if limit.Slots > 0 {
		review.keepSlots(limit.Slots)
	}
	for i := range review.spared {
		review.next = SoonerOf(review.next, review.spared[i].reprieve.until)
	}
	return review
}

// idleSecond makes hosts that emptied within one second equally idle, so that the dearer goes first.
func idleSecond(host *record.Host) time.Time { return idleStart(host).Truncate(time.Second) }

// keepSlots spares the hosts whose retirement would leave fewer than so many slots.
func (r *hostReview) keepSlots(keep int) {
	slot := r.p.s.Pool.Slot
	left := 0
	for i := range r.p.s.Hosts {
		if host := &r.p.s.Hosts[i]; host.State.Up() {
			left += host.Capacity.Count(slot)
		}
	}
	for _, reviewed := range r.drained {
		left -= reviewed.host.Capacity.Count(slot)
	}
	r.retire = slices.DeleteFunc(r.retire, func(reviewed reviewedHost) bool {
		if after := left - reviewed.host.Capacity.Count(slot); after >= keep {
			left = after
			return false
		}
		reviewed.reprieve = reprieve{what: "is needed to leave " + countOf(keep, "slot")}
		r.spared = append(r.spared, reviewed)
		return true
	})
}

func compareRetirement(a, b reviewedHost) int {
	return cmp.Or(cmp.Compare(a.need, b.need), idleSecond(a.host).Compare(idleSecond(b.host)), cmp.Compare(b.host.Price, a.host.Price), compareIdle(a.host, b.host))
}

// budget returns how many hosts must be retired, after the drained ones, to leave so many up.
func (r *hostReview) budget(hosts int) int {
	return max(r.p.census.up-len(r.drained)-max(hosts, r.p.s.minHosts()), 0)
}
