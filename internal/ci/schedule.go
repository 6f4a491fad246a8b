package ci

import (
	"cmp"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
)

// Quota is the system's primary rate limit as it last stood. A server without one leaves it zero.
type Quota struct {
	Limit, Remaining int
	Reset            time.Time
}

// Low reports whether what is left should be kept for registering runners.
func (q Quota) Low(now time.Time) bool { return q.Remaining < q.Limit/5 && q.Reset.After(now) }

// Earn gives the periodic check credit for the time that has passed. The check may spend a third of the quota that is
// not kept for registering runners, evenly until the quota resets.
func Earn(r *record.PollSchedule, quota Quota, now time.Time) {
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

// Order puts the repositories that have gone unchecked longest first. The wait of one with open jobs counts tenfold.
func Order(r *record.PollSchedule, repositories []string, active map[string]bool, now time.Time) {
	last := map[string]time.Time{}
	for _, check := range r.Checked {
		last[check.Repository] = check.At
	}
	r.Checked = nil
	for _, name := range slices.Compact(slices.Sorted(slices.Values(repositories))) {
		r.Checked = append(r.Checked, record.RepositoryCheck{Repository: name, At: last[name]})
	}
	overdue := func(check record.RepositoryCheck) float64 {
		age := min(now.Sub(check.At), 24*time.Hour).Seconds()
		if active[check.Repository] {
			return 10 * age
		}
		return age
	}
	slices.SortStableFunc(r.Checked, func(a, b record.RepositoryCheck) int { return cmp.Compare(overdue(b), overdue(a)) })
}
