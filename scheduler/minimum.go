package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

// clockLayout is how a window's times are stored.
const clockLayout = "15:04"

// Minimum returns the hosts that a pool must have now, by min_hosts and min_schedule, and when that may next change.
// zone is the pool's time zone.
func Minimum(pool *model.Pool, zone *time.Location, now time.Time) (hosts int, next time.Time) {
	hosts = pool.MinHosts
	year, month, today := now.In(zone).Date()
	for _, window := range pool.MinSchedule {
		from, _ := time.Parse(clockLayout, window.From)
		to, _ := time.Parse(clockLayout, window.To)
		endDay := 0
		if !to.After(from) {
			endDay = 1
		}
		// Yesterday's window may run past midnight.
		for day := today - 1; day <= today+7; day++ {
			begins := time.Date(year, month, day, from.Hour(), from.Minute(), 0, 0, zone)
			ends := time.Date(year, month, day+endDay, to.Hour(), to.Minute(), 0, 0, zone)
			switch weekday := strings.ToLower(begins.Weekday().String()[:3]); {
			case len(window.Days) > 0 && !slices.Contains(window.Days, weekday) || !ends.After(now):
			case begins.After(now):
				next = SoonerOf(next, begins)
			default:
				hosts, next = max(hosts, window.MinHosts), SoonerOf(next, ends)
			}
		}
	}
	return hosts, next
}
