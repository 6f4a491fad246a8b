package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func schedulerGroup(g *store.Group) scheduler.Group {
	if g == nil {
		return scheduler.Group{}
	}
	return scheduler.Group{MaxHosts: g.Spec.MaxHosts, Hosts: len(g.Hosts), Unfinished: g.Unfinished, LastSucceeded: g.LastSucceeded}
}

func groupIndex(h *record.Host, id string) int {
	return slices.IndexFunc(h.Groups, func(g model.HostGroup) bool { return g.ID == id })
}

// enterGroup writes the group's document, so two processes cannot both take its last place.
func (tx Tx) enterGroup(h *record.Host, id string) {
	g := tx.Groups.Get(id)
	if g == nil || groupIndex(h, id) >= 0 {
		return
	}
	g.Hosts = append(g.Hosts, h.ID)
	tx.Groups.Save(id, g)
	h.Groups = append(h.Groups, model.HostGroup{ID: id, SingleHost: g.SingleHost()})
	tx.Hosts.Save(h.ID, h)
	tx.Record("host.group_entered", h.ID, h.Pool, fmt.Sprintf("it was given a member of group %s", g.Spec.Name))
}

// leaveGroup orders the teardown, and frees the host's place in the group.
func (tx Tx) leaveGroup(h *record.Host, id, reason string) {
	i, g := groupIndex(h, id), tx.Groups.Get(id)
	if i < 0 || !h.Groups[i].LeavingAt.IsZero() || g == nil {
		return
	}
	h.Groups[i].LeavingAt = tx.Now
	tx.Hosts.Save(h.ID, h)
	g.Hosts = slices.DeleteFunc(g.Hosts, func(host string) bool { return host == h.ID })
	tx.Groups.Save(id, g)
	tx.Record("host.group_leaving", h.ID, h.Pool, fmt.Sprintf("leaving group %s: %s", g.Spec.Name, reason))
	tx.supplyChanged(h)
	if g.SingleHost() && g.Unfinished > 0 {
		tx.restartGroup(g, h)
	}
}

// leaveUnusedGroups frees the places that a host holds in groups whose work it has put aside.
func (tx Tx) leaveUnusedGroups(h *record.Host) {
	for _, g := range h.Groups {
		inUse := slices.ContainsFunc(h.Work, func(a record.Assignment) bool { return a.Group == g.ID })
		if !inUse && !g.SingleHost {
			tx.leaveGroup(h, g.ID, "it was given other work")
		}
	}
}

// leftGroup records that a teardown has ended.
func (tx Tx) leftGroup(h *record.Host, id, failure string) {
	i := groupIndex(h, id)
	if i < 0 || h.Groups[i].LeavingAt.IsZero() {
		return
	}
	h.Groups = slices.Delete(h.Groups, i, i+1)
	tx.Hosts.Save(h.ID, h)
	reason := fmt.Sprintf("group %s is torn down", id)
	if failure != "" {
		reason = fmt.Sprintf("the teardown of group %s failed: %s", id, failure)
	}
	tx.Record("host.group_left", h.ID, h.Pool, reason)
	tx.supplyChanged(h)
	if h.State == model.HostDecommissioned {
		tx.TriggerJob(model.JobTerminate, h.Pool)
	}
}

func (tx Tx) memberEnded(t *record.Task) {
	g := tx.Groups.Get(t.Group)
	if g == nil {
		return
	}
	g.Unfinished--
	g.LastSucceeded = t.State == model.TaskSucceeded
	tx.Groups.Save(g.ID, g)
	if g.Unfinished > 0 {
		return
	}
	g.FinishedAt = tx.Now
	for _, id := range slices.Clone(g.Hosts) {
		if h := tx.Hosts.Get(id); h != nil {
			tx.leaveGroup(h, g.ID, "its last member has ended")
		}
	}
}

// restartGroup runs a single-host group from its first member, because what the earlier ones left in the work
// folder has gone with the host. It is the one case in which a task leaves a final state.
func (tx Tx) restartGroup(g *store.Group, lost *record.Host) {
	tx.Tasks.Load(g.Members...)
	var done []*record.Task
	var next *record.Task
	for _, id := range g.Members {
		if next = tx.Tasks.Get(id); next == nil || next.State != model.TaskSucceeded {
			break
		}
		done = append(done, next)
	}
	if len(done) == 0 || next == nil || next.State.Final() {
		return
	}
	why := fmt.Sprintf("group %s lost its host %s", g.Spec.Name, lost.ID)
	if i := slices.IndexFunc(done, func(t *record.Task) bool { return t.Retries == 0 || t.RetriesUsed >= t.Retries && !lost.Reclaimed }); i >= 0 {
		tx.finish(next, model.TaskFailed, fmt.Sprintf("%s and cannot start again, because %s has no retry left", why, done[i].ID))
		return
	}
	g.Unfinished, g.LastSucceeded = g.Unfinished+len(done), false
	for _, t := range done {
		t.RetriesUsed += oneIf(!lost.Reclaimed)
		t.Host, t.ExitCode, t.StartedAt, t.FinishedAt = "", nil, time.Time{}, time.Time{}
	}
	tx.SetTaskState(done[0], model.TaskQueued, why+" and starts again")
	for i, t := range append(done[1:len(done):len(done)], next) {
		if previous := done[i].ID; !slices.Contains(t.WaitingOn, previous) {
			t.WaitingOn = append(t.WaitingOn, previous)
		}
		tx.SetTaskState(t, model.TaskBlocked, why+" and starts again; "+blockReason(t))
	}
}
