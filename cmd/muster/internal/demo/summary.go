package demo

import (
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

// span is a stretch of time in which something ran.
type span struct{ from, to time.Time }

// summarise reports on a run that has settled. sample is the output of its first task.
func summarise(out *screen, final records, pool model.Pool, sample model.Output) {
	var work, billed []span
	var lastTask, lastHost time.Time
	for _, task := range final.tasks {
		if !task.StartedAt.IsZero() {
			work = append(work, span{task.StartedAt, task.FinishedAt})
		}
		lastTask = later(lastTask, task.FinishedAt)
	}
	for _, host := range final.hosts {
		billed = append(billed, span{host.CreatedAt, host.TerminatedAt})
		lastHost = later(lastHost, host.TerminatedAt)
	}
	submitted := final.tasks[0].SubmittedAt
	succeeded := final.countTasks(func(state model.TaskState) bool { return state == model.TaskSucceeded })

	out.linef("\nSummary")
	out.linef("  Tasks   %d of %d succeeded, up to %d at once: %.0fs of work in %.1fs",
		succeeded, len(final.tasks), peak(work), total(work).Seconds(), lastTask.Sub(submitted).Seconds())
	out.linef("  Hosts   0 -> %d -> %d (limit %d); the last was gone %.1fs after the last task",
		peak(billed), final.liveHosts(), pool.MaxHosts, lastHost.Sub(lastTask).Seconds())
	out.linef("  Billed  %.0f host-seconds", total(billed).Seconds())
	out.linef("  Events  %d stored, each with its reason", len(final.events))
	out.linef("  Output  %s printed %q", final.tasks[0].Name, strings.TrimSpace(string(sample.Data)))
}

func later(a, b time.Time) time.Time {
	return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare)
}

func total(spans []span) (sum time.Duration) {
	for _, s := range spans {
		sum += s.to.Sub(s.from)
	}
	return sum
}

// peak returns the most spans that overlap, which is always so at the start of one of them.
func peak(spans []span) (most int) {
	for _, start := range spans {
		open := 0
		for _, s := range spans {
			if !s.from.After(start.from) && s.to.After(start.from) {
				open++
			}
		}
		most = max(most, open)
	}
	return most
}
