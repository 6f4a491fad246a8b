package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// sheetSize is how many records a part checks.
const sheetSize = 2000

// A part is named by its section and the id after which it starts. The totals come first, and have no name.
const (
	hostsSection  = "hosts"
	tasksSection  = "tasks"
	githubSection = "github"
)

// ErrNoSuchPart is returned for a name that no part gave.
var ErrNoSuchPart = errors.New("after names no part of the check: leave it out, or give the last answer's next")

// Part audits the part that the one before named as its Next, or the first part if the name is empty.
func Part(ctx context.Context, s *store.Store, name string) (result model.Audit, err error) {
	section, after, _ := strings.Cut(name, "/")
	check := map[string]func(context.Context, *store.Store, string) (model.Audit, error){
		"": auditTotals, hostsSection: auditHosts, tasksSection: auditTasks, githubSection: auditGitHubJobs,
	}[section]
	if check == nil {
		return result, ErrNoSuchPart
	}
	err = s.Consistently(ctx, func(ctx context.Context) (err error) {
		result, err = check(ctx, s, after)
		return err
	})
	return result, err
}

func nextPart(section, after, otherwise string) string {
	if after == "" {
		return otherwise
	}
	return section + "/" + after
}

// reader keeps the first error of several queries.
type reader struct{ err error }

func read[A, T any](ctx context.Context, r *reader, query func(context.Context, A) (T, error), argument A) T {
	return readAll(ctx, r, func(ctx context.Context) (T, error) { return query(ctx, argument) })
}

func readAll[T any](ctx context.Context, r *reader, query func(context.Context) (T, error)) (found T) {
	if r.err == nil {
		found, r.err = query(ctx)
	}
	return found
}

func readHistory(ctx context.Context, r *reader, s *store.Store, subjects, types []string) history {
	h := history{events: map[string][]model.Event{}, horizon: readAll(ctx, r, s.OldestEvent)}
	if h.horizon == "" {
		// With no event left to go by, only those past their retention can have been pruned.
		if settings := readAll(ctx, r, s.Settings); settings != nil {
			h.horizon = ids.Event.At(time.Now().Add(clockSkew - cmp.Or(settings.Retention.Events.Std(), store.EventsKept)))
		}
	}
	events := readAll(ctx, r, func(ctx context.Context) ([]model.Event, error) { return s.EventsAbout(ctx, subjects, distinct(types)) })
	for _, e := range events {
		h.events[e.Subject] = append(h.events[e.Subject], e)
	}
	return h
}

func distinct(values []string) []string {
	slices.Sort(values)
	return slices.Compact(values)
}

func taskID(t *record.Task) string  { return t.ID }
func groupID(g *store.Group) string { return g.ID }

func auditTotals(ctx context.Context, s *store.Store, _ string) (model.Audit, error) {
	r := &reader{}
	t := totals{
		pools:   keyed(readAll(ctx, r, s.Pools), func(p *store.Pool) string { return p.Name }),
		users:   keyed(readAll(ctx, r, s.AllUsers), func(u *store.User) string { return u.Name }),
		hosts:   readAll(ctx, r, s.HostOutlines),
		tasks:   readAll(ctx, r, s.TallyTasks),
		runners: readAll(ctx, r, s.GitHubRunners),
	}
	named, _ := t.members()
	t.groups = keyed(read(ctx, r, s.OpenGroups, slices.Collect(maps.Keys(named))), groupID)

	// Only a pool that is over its limit needs the events that could excuse it.
	byPool := map[string][]string{}
	for i := range t.hosts {
		byPool[t.hosts[i].Pool] = append(byPool[t.hosts[i].Pool], t.hosts[i].ID)
	}
	var subjects []string
	for name, pool := range t.pools {
		if !pool.Settings.Physical() && len(byPool[name]) > pool.Settings.MaxHosts {
			subjects = append(append(subjects, name), byPool[name]...)
		}
	}
	t.history = readHistory(ctx, r, s, subjects, []string{poolUpdated, hostOrphan})
	return model.Audit{Breaches: t.breaches().sorted(), Next: hostsSection}, r.err
}

func auditHosts(ctx context.Context, s *store.Store, after string) (model.Audit, error) {
	sheet, err := s.HostSheet(ctx, after, sheetSize)
	var subjects, tasks []string
	types := []string{hostResized}
	for i := range sheet.Records {
		h := &sheet.Records[i]
		subjects, types = append(subjects, h.ID), append(types, "host."+string(h.State))
		for _, a := range h.Work {
			tasks = append(tasks, a.Task)
		}
	}
	r := &reader{err}
	p := hostPart{Sheet: sheet, history: readHistory(ctx, r, s, subjects, types), tasks: keyed(read(ctx, r, s.TaskOutlines, tasks), taskID)}
	return model.Audit{Breaches: p.breaches().sorted(), Hosts: len(sheet.Records), Next: nextPart(hostsSection, sheet.Next, tasksSection)}, r.err
}

func auditTasks(ctx context.Context, s *store.Store, after string) (model.Audit, error) {
	sheet, err := s.TaskSheet(ctx, after, sheetSize)
	var subjects, hosts, parents, groups, runners []string
	types := []string{"task.succeeded", "task.failed", "task.cancelled", "task.skipped"}
	for i := range sheet.Records {
		t := &sheet.Records[i]
		subjects, types, parents = append(subjects, t.ID), append(types, "task."+string(t.State)), append(parents, t.WaitingOn...)
		if t.State.OnHost() {
			hosts = append(hosts, t.Host)
		}
		if t.Group != "" {
			groups = append(groups, t.Group)
		}
		if t.Origin != nil {
			runners = append(runners, t.ID)
		}
	}
	r := &reader{err}
	p := taskPart{
		Sheet: sheet, history: readHistory(ctx, r, s, subjects, types),
		hosts:   keyed(read(ctx, r, s.HostsWork, distinct(hosts)), func(h *record.Host) string { return h.ID }),
		parents: keyed(read(ctx, r, s.TaskOutlines, distinct(parents)), taskID),
		groups:  keyed(read(ctx, r, s.Groups, distinct(groups)), groupID),
		runners: keyed(read(ctx, r, s.RunnersOf, runners), func(r *ci.Runner) string { return r.Task }),
	}
	return model.Audit{Breaches: p.breaches().sorted(), Tasks: len(sheet.Records), Next: nextPart(tasksSection, sheet.Next, githubSection)}, r.err
}

func auditGitHubJobs(ctx context.Context, s *store.Store, after string) (model.Audit, error) {
	sheet, err := s.GitHubJobSheet(ctx, after, sheetSize)
	return model.Audit{Breaches: storageBreaches("GitHub job", sheet).sorted(), Next: nextPart(githubSection, sheet.Next, "")}, err
}
