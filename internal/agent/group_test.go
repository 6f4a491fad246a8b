package agent_test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/agent/agenttest"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

func newGroup(setup, teardown string) *protocol.Group {
	return &protocol.Group{ID: "s-1/Build", Name: "Build", Setup: agenttest.Script(setup).Command, Teardown: agenttest.Script(teardown).Command}
}

// submitHeld returns once the agent has the task.
func (h *host) submitHeld(group *protocol.Group, script string) protocol.Ref {
	start := agenttest.Script(script)
	start.Group = group
	ref := h.Submit(start)
	h.Await("the agent to hold "+ref.Task, func(s *agenttest.State) bool {
		return s.Attempts[ref].Result != nil || slices.ContainsFunc(s.LastPoll.Held, func(held protocol.Held) bool { return held.Ref == ref })
	})
	return ref
}

func (h *host) leave(id string) {
	h.Change(func(s *agenttest.State) { s.Leave, s.Left = append(s.Leave, id), nil })
}

func (h *host) awaitLeft() protocol.Left {
	return h.Await("a teardown", func(s *agenttest.State) bool { return len(s.Left) > 0 }).Left[0]
}

func (h *host) note(word string) string { return "echo " + word + " >>" + h.path("notes") + "; " }

func TestGroupSetsUpOnceAndTearsDownAcrossRestarts(t *testing.T) {
	h, current := runningHost(t)
	restart := func() {
		current.end(syscall.SIGKILL)
		current = h.startAgent()
	}
	group := newGroup(h.note("setup")+"echo preparing; "+h.gate("prepared")+"echo shared >file", h.note("$(cat file)")+h.gate("cleared"))
	first, second := h.submitHeld(group, "cat file"), h.submitHeld(group, "cat file")
	h.FirstLine(first)
	restart()
	h.open("prepared")
	assert.Equal(t, "preparing\nshared\n", h.Ended(first).Output)
	assert.Equal(t, "shared\n", h.Ended(second).Output)
	restart()
	assert.Equal(t, "shared\n", h.Ended(h.submitHeld(group, "cat file")).Output)

	h.leave(group.ID)
	h.awaitFile("notes", "setup\nshared\n")
	restart()
	h.open("cleared")
	assert.Equal(t, protocol.Left{Group: group.ID}, h.awaitLeft())
	assert.Equal(t, "setup\nshared\n", h.read("notes"))
	h.awaitClean()
}

func TestFailedSetupFailsItsWaitersAndIsTriedAgain(t *testing.T) {
	h, _ := runningHost(t)
	group := newGroup(h.gate("go")+"mkdir fresh && test -e "+h.path("mended"), "echo detail; echo stuck; exit 2")
	first, second := h.submitHeld(group, "echo ran"), h.submitHeld(group, "echo ran")
	h.open("go")
	for _, ref := range []protocol.Ref{first, second} {
		ended := h.Ended(ref)
		assert.Equal(t, model.OutcomeSetupFailed, ended.Result.Outcome)
		assert.Contains(t, ended.Result.Reason, "exit status 1")
		assert.Empty(t, ended.Output)
	}
	h.open("mended")
	assert.Equal(t, "ran\n", h.Ended(h.submitHeld(group, "echo ran")).Output)
	h.leave(group.ID)
	assert.Equal(t, "exit status 2: stuck", h.awaitLeft().Error)
	h.awaitClean()
}

func TestNextMemberTakesOverACancelledSetup(t *testing.T) {
	h, _ := runningHost(t)
	group := newGroup("echo preparing; "+h.gate("go"), "true")
	first, second, third := h.submitHeld(group, "true"), h.submitHeld(group, "true"), h.submitHeld(group, "echo ran")
	h.FirstLine(first)
	for _, ref := range []protocol.Ref{second, first} {
		h.Cancel(ref)
		assert.Equal(t, model.OutcomeStopped, h.Ended(ref).Result.Outcome)
	}
	h.open("go")
	assert.Equal(t, "preparing\nran\n", h.Ended(third).Output)
}

func TestWhoWaitsForATeardown(t *testing.T) {
	h, _ := runningHost(t)
	group := newGroup(h.note("setup"), h.note("teardown")+h.gate("cleared")+h.note("cleared"))
	other := h.submitHeld(nil, h.gate("other"))
	member := h.submitHeld(group, h.gate("member")+h.note("member"))
	h.leave(group.ID)
	h.Await("the leave", func(s *agenttest.State) bool { return len(s.LastPoll.Leaving) == 1 })
	h.open("member")
	h.Ended(member)
	h.awaitFile("notes", "setup\nmember\nteardown\n")

	again := h.submitHeld(group, h.note("again"))
	h.Ended(h.submitHeld(nil, h.note("beside")))
	h.open("other")
	h.Ended(other)
	alone := h.submitHeld(nil, "grep cleared "+h.path("notes"))
	h.open("cleared")
	requireEnd(t, h.Ended(alone), model.OutcomeExited, 0)
	h.Ended(again)
	assert.Equal(t, "setup\nmember\nteardown\nbeside\ncleared\nsetup\nagain\n", h.read("notes"))
}

func TestLeavingWithoutATeardown(t *testing.T) {
	h, _ := runningHost(t)
	h.leave("unknown")
	assert.Equal(t, protocol.Left{Group: "unknown"}, h.awaitLeft())
	h.Ended(h.submitHeld(&protocol.Group{ID: "bare"}, "touch file"))
	assert.FileExists(t, h.path("data/work/bare.group/file"))
	h.leave("bare")
	assert.Equal(t, protocol.Left{Group: "bare"}, h.awaitLeft())
	h.awaitClean()
}
