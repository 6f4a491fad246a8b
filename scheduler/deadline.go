package scheduler

import "time"

// SoonerOf returns the earlier of two deadlines, where zero means never.
func SoonerOf(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// lastOf returns the latest of the times.
func lastOf(times ...time.Time) time.Time {
	var last time.Time
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return last
}
