package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

func hourlySpend(pool model.PoolStatus) string {
	switch limit := pool.Settings.MaxHourlySpend; {
	case limit > 0:
		return money(pool.HourlySpend) + " of " + money(limit)
	case pool.HourlySpend > 0:
		return money(pool.HourlySpend)
	}
	return ""
}

// activeBackoffs leaves out those that are over, which stay on record until a launch goes well.
func activeBackoffs(trouble model.Trouble) []model.Backoff {
	return slices.DeleteFunc(slices.Clone(trouble.Backoffs), func(b model.Backoff) bool { return !b.Until.After(time.Now()) })
}

func troubleSummary(trouble model.Trouble) string {
	var parts []string
	if trouble.Shortfall != nil {
		parts = append(parts, fmt.Sprintf("%.7g slots short", trouble.Shortfall.Slots))
	}
	if count := len(activeBackoffs(trouble)); count > 0 {
		parts = append(parts, fmt.Sprintf("%d backed off", count))
	}
	if !trouble.ProbeAt.IsZero() {
		parts = append(parts, "breaker open")
	}
	return strings.Join(parts, ", ")
}

func troubleDetail(out *page, pool model.PoolStatus) {
	out.field("Hourly spend", hourlySpend(pool))
	if short := pool.Shortfall; short != nil {
		out.field("Shortfall", fmt.Sprintf("%.7g slots since %s: %s", short.Slots, timestamp(short.Since), short.Reason))
	}
	for _, b := range activeBackoffs(pool.Trouble) {
		out.field("Backed off", fmt.Sprintf("%s in %s until %s: %s", b.Size, cmp.Or(b.Location, "every location"), timestamp(b.Until), b.Reason))
	}
	if pool.BootFailures > 0 {
		out.field("Failed boots", fmt.Sprintf("%d in a row", pool.BootFailures))
	}
	if !pool.ProbeAt.IsZero() {
		out.field("Breaker", "open; one host is tried from "+timestamp(pool.ProbeAt))
	}
}
