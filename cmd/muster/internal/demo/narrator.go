package demo

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

// narrator turns events into lines, each once. Events are remembered by id, not by a cursor, because one that is
// stored late may sort before those already told.
type narrator struct {
	out   *screen
	start time.Time
	told  map[string]bool
}

func newNarrator(out *screen) *narrator {
	return &narrator{out: out, start: time.Now(), told: map[string]bool{}}
}

func (n *narrator) tell(now records) {
	for _, event := range now.events {
		if n.told[event.ID] {
			continue
		}
		n.told[event.ID] = true
		if subject, news := now.describe(event); news != "" {
			n.out.linef("%5.1fs  %-11s  %s", max(event.Time.Sub(n.start), 0).Seconds(), subject, news)
		}
	}
}

// describe returns no news for the steps that would only crowd the story.
func (r records) describe(event model.Event) (subject, news string) {
	kind, change, _ := strings.Cut(event.Type, ".")
	if kind == "host" {
		return r.hostName(event.Subject), hostNews(change, event.Reason)
	}
	i := slices.IndexFunc(r.tasks, func(task model.Task) bool { return task.ID == event.Subject })
	if i < 0 {
		return "", ""
	}
	task := r.tasks[i]
	switch state := model.TaskState(change); {
	case state == model.TaskRunning && task.Idle:
		return task.Name, fmt.Sprintf("running on %s, as idle work", r.hostName(task.Host))
	case state == model.TaskCancelled && task.Idle:
		return task.Name, "gave way: " + event.Reason
	case state == model.TaskRunning:
		return task.Name, fmt.Sprintf("running on %s", r.hostName(task.Host))
	case state == model.TaskSucceeded:
		return task.Name, fmt.Sprintf("succeeded in %.1fs", task.FinishedAt.Sub(task.StartedAt).Seconds())
	case state.Final():
		return task.Name, change + ": " + event.Reason
	default:
		return "", ""
	}
}

func hostNews(change, reason string) string {
	switch model.HostState(change) {
	case model.HostIntent:
		return "ordered: " + reason
	case model.HostBooting:
		return "booting"
	case model.HostRunning:
		return "ready"
	case model.HostDecommissioned:
		return "drawn down: " + reason
	case model.HostTerminated:
		return "terminated"
	case "group_entered", "group_leaving":
		return reason
	case "group_left":
		return "the group is torn down"
	default:
		return strings.ReplaceAll(change, "_", " ") + ": " + reason
	}
}

// hostName numbers the hosts that have no name in the order of their creation, which is easier to follow than ids.
func (r records) hostName(id string) string {
	i := slices.IndexFunc(r.hosts, func(host model.Host) bool { return host.ID == id })
	if i >= 0 && r.hosts[i].Name != "" {
		return r.hosts[i].Name
	}
	return fmt.Sprintf("host %d", i+1)
}
