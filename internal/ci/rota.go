package ci

import (
	"cmp"
	"slices"
	"time"
)

// Quota is GitHub's primary rate limit as it last stood. A server without one leaves it zero.
type Quota struct {
	Limit, Remaining int
	Reset            time.Time
}

// Low reports whether what is left should be kept for registering runners.
func (q Quota) Low(now time.Time) bool { return q.Remaining < q.Limit/5 && q.Reset.After(now) }

// Rota shares the periodic check out over the repositories, within what the rate limit allows.
type Rota struct {
	// Credit is the requests that the check may still make. It finishes a repository that it has begun, and so may owe some.
	Credit  float64   `bson:"credit"`
	At      time.Time `bson:"at"`
	Checked []Turn    `bson:"checked,omitempty"`
}

// Turn is when a repository was last checked.
type Turn struct {
	Repository string    `bson:"repository"`
	At         time.Time `bson:"at"`
}

// Earn adds the credit of the time that has passed: a third of what is not kept, spread over the time to its reset.
func (r *Rota) Earn(quota Quota, now time.Time) {
	const withoutLimit, busiest = 1000, 5 * time.Minute
	if quota.Limit == 0 {
		r.Credit = withoutLimit
	} else {
		share := float64(max(quota.Remaining-quota.Limit/5, 0)) / 3
		rate := share / max(quota.Reset.Sub(now), time.Second).Seconds()
		r.Credit = min(r.Credit+rate*min(now.Sub(r.At), busiest).Seconds(), share)
	}
	r.At = now
}

// Order lines the repositories up by how long they have gone unchecked. That counts ten times for one with open jobs.
func (r *Rota) Order(repositories []string, active map[string]bool, now time.Time) {
	last := map[string]time.Time{}
	for _, turn := range r.Checked {
		last[turn.Repository] = turn.At
	}
	r.Checked = nil
	for _, name := range slices.Compact(slices.Sorted(slices.Values(repositories))) {
		r.Checked = append(r.Checked, Turn{name, last[name]})
	}
	overdue := func(turn Turn) float64 {
		age := min(now.Sub(turn.At), 24*time.Hour).Seconds()
		if active[turn.Repository] {
			return 10 * age
		}
		return age
	}
	slices.SortStableFunc(r.Checked, func(a, b Turn) int { return cmp.Compare(overdue(b), overdue(a)) })
}
