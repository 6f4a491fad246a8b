package agent_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/agent"
	"github.com/musterfleet/muster/internal/agent/agenttest"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// twoZoneHost describes a machine with CPUs 0-1 in zone 0 and 2-3 in zone 1, and 4 GiB in each.
func twoZoneHost(t *testing.T) *host {
	t.Parallel()
	h := newHost(t)
	h.options.Sysroot = h.path("root")
	for cpu := range 4 {
		h.describe(fmt.Sprintf("cpu/cpu%d/online", cpu), "1")
	}
	for zone, cpus := range []string{"0-1", "2-3"} {
		h.describe(fmt.Sprintf("node/node%d/cpulist", zone), cpus)
		h.describe(fmt.Sprintf("node/node%d/meminfo", zone), fmt.Sprintf("Node %d MemTotal: 4194304 kB", zone))
	}
	return h
}

func (h *host) describe(name, content string) {
	path := h.path("root/sys/devices/system/" + name)
	require.NoError(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(h.t, os.WriteFile(path, []byte(content+"\n"), 0o644))
}

func (h *host) reportAbove(serial int64) agenttest.State {
	return h.Await("a report", func(s *agenttest.State) bool { return s.Report.Serial > serial })
}

func paramsOf(t testing.TB, text string) (params model.Params) {
	require.NoError(t, json.Unmarshal([]byte(text), &params))
	return params
}

func pinnedTo(start protocol.Start, zone int, cpus ...int) protocol.Start {
	start.Pin, start.Zones, start.Version = model.PinCores, []model.ZoneShare{{Zone: zone, CPUs: cpus}}, 1
	return start
}

func TestReport(t *testing.T) {
	h := twoZoneHost(t)
	h.options.ReservedCPUs, h.options.ZoneChoice, h.options.RereadEvery = []int{0}, model.ZoneChoiceHost, time.Nanosecond
	h.options.ZoneDevices = map[int]map[string]int{0: {"gpu": 1}, 1: {"gpu": 2}}
	ahead := time.Now().Add(time.Hour).UnixMilli()
	h.Change(func(s *agenttest.State) { s.Report.Serial = ahead })
	h.startAgent()

	first := h.reportAbove(ahead)
	zones := first.Report.Topology.Zones
	require.Len(t, zones, 2)
	assert.Equal(t, [][]int{{1}, {2, 3}}, [][]int{zones[0].CPUs, zones[1].CPUs})
	assert.Equal(t, map[string]int{"gpu": 2}, zones[1].Devices)
	assert.Equal(t, model.ZoneChoiceHost, first.Report.ZoneChoice)
	assert.Empty(t, first.Report.Enforces)
	assert.Equal(t, model.Resources{CPUs: 3 * model.Core, Memory: 8 * model.GiB, Devices: map[string]int{"gpu": 3}}, first.Joins[0].Capacity)

	assert.Equal(t, "1-3\n", h.Ended(h.Submit(agenttest.Script("echo $MUSTER_CPUS"))).Output)
	h.Await("polls to go without the report", func(s *agenttest.State) bool { return s.LastPoll.Report == nil })

	h.describe("cpu/cpu3/online", "0")
	h.Submit(agenttest.Command("true")) // ends the open poll
	second := h.reportAbove(first.Report.Serial)
	assert.Equal(t, []int{2}, second.Report.Topology.Zones[1].CPUs)
	assert.Equal(t, 2*model.Core, second.LastPoll.Capacity.CPUs)
}

func TestDevicesOfAMachineWithOneZone(t *testing.T) {
	h := twoZoneHost(t)
	require.NoError(t, os.RemoveAll(h.path("root/sys/devices/system/node")))
	h.options.Capacity.Devices = map[string]int{"gpu": 2}
	h.startAgent()
	zones := h.reportAbove(0).Report.Topology.Zones
	require.Len(t, zones, 1)
	assert.Equal(t, map[string]int{"gpu": 2}, zones[0].Devices)
}

func TestBadPlacementSettingsChangeNothing(t *testing.T) {
	h := twoZoneHost(t)
	good := h.options
	for complaint, spoil := range map[string]func(*agent.Options){
		"--reserved-cpus leaves tasks none": func(o *agent.Options) { o.ReservedCPUs = []int{3, 2, 1, 0} },
		"--zone-device names zone 7":        func(o *agent.Options) { o.ZoneDevices = map[int]map[string]int{7: {"gpu": 1}} },
		"--zone-choice \"me\"":              func(o *agent.Options) { o.ZoneChoice = "me" },
		"--sysroot: ":                       func(o *agent.Options) { o.Sysroot = h.path("absent") },
		"--cgroup cannot be used":           func(o *agent.Options) { o.Sysroot, o.Cgroup = "", h.dir },
		"--device offers only 1": func(o *agent.Options) {
			o.ZoneDevices, o.Capacity.Devices = map[int]map[string]int{0: {"gpu": 2}}, map[string]int{"gpu": 1}
		},
	} {
		h.options = good
		spoil(&h.options)
		refused := h.startAgent()
		assert.Equal(t, 1, refused.wait())
		assert.Contains(t, refused.log(), complaint)
		assert.NoDirExists(t, h.options.DataDir)
	}
}

func TestBadOptionsAreMarkedAsBadInput(t *testing.T) {
	err := agent.Run(t.Context(), agent.Options{DataDir: t.TempDir(), ZoneChoice: model.ZoneChoiceHost})
	assert.ErrorContains(t, err, "needs Options.ChooseZones")
	assert.ErrorAs(t, err, new(interface{ BadInput() }))
}

func TestTheChoosersAnswersReachTheServer(t *testing.T) {
	h := twoZoneHost(t)
	h.startAgent()
	h.Change(func(s *agenttest.State) {
		s.Taken = []protocol.Taken{{Pin: model.PinCores, Zones: []model.ZoneShare{{Zone: 0, CPUs: []int{0}}}}}
		s.Choose = []protocol.Choose{{Ref: protocol.Ref{Task: "first"}}, {Ref: protocol.Ref{Task: "second"}}}
	})
	assert.Equal(t, []protocol.Chosen{
		{Ref: protocol.Ref{Task: "first"}, Zones: []model.ZoneShare{{Zone: 1, CPUs: []int{2, 3}}}},
		{Ref: protocol.Ref{Task: "second"}},
	}, h.Await("the choice", func(s *agenttest.State) bool { return s.Chosen != nil }).Chosen)
}

func TestPinsAndVersionsOutlastTheAgent(t *testing.T) {
	h := twoZoneHost(t)
	first := h.startAgent()
	start := pinnedTo(agenttest.Script("echo $MUSTER_CPUS; sleep 600"), 1, 2, 3)
	ref := h.Submit(start)
	assert.Equal(t, "2-3", h.FirstLine(ref))
	h.Remap(ref, paramsOf(t, `{"memory": "1GiB"}`))
	first.end(syscall.SIGKILL)

	// The server would repeat a remap that the agent had forgotten.
	h.Change(func(s *agenttest.State) { s.Attempts[ref].Version = 1 })
	serial := h.reportAbove(0).Report.Serial
	h.startAgent()
	state := h.reportAbove(serial)
	assert.Equal(t, protocol.Held{Ref: ref, Pin: start.Pin, Zones: start.Zones, Version: 2}, state.Held(ref))
}

func TestUnpinnedTasksNeverShareAnOwnersCPU(t *testing.T) {
	h := twoZoneHost(t)
	h.options.ReservedCPUs = []int{0, 1}
	h.startAgent()
	note := func(name string) protocol.Start {
		return agenttest.Script(fmt.Sprintf("echo %s on $MUSTER_CPUS | tee -a %s; %s echo %[1]s ends >>%[2]s", name, h.path("order"), h.gate(name)))
	}
	submit := func(start protocol.Start) protocol.Ref {
		ref := h.Submit(start)
		h.Await("the agent to hold it", func(s *agenttest.State) bool { return s.Held(ref).Ref == ref })
		return ref
	}
	h.FirstLine(submit(note("before")))
	owner := submit(pinnedTo(note("owner"), 1, 2, 3))
	h.open("before")
	h.FirstLine(owner)
	after := submit(note("after"))
	h.open("after")
	h.open("owner")
	h.Ended(after)
	assert.Equal(t, "before on 2-3\nbefore ends\nowner on 2-3\nowner ends\nafter on 2-3\nafter ends\n", h.read("order"))
}

func TestParametersReachTheTask(t *testing.T) {
	h := twoZoneHost(t)
	if os.Geteuid() == 0 {
		h.options.RunAs = "nobody"
	}
	h.startAgent()
	start := agenttest.Script(`echo "$MUSTER_PARAMS_FILE $A $MUSTER_POOL $MUSTER_CPUS ${MUSTER_NEW:-unset}"; cat "$MUSTER_PARAMS_FILE"; echo
		until grep changed "$MUSTER_PARAMS_FILE"; do sleep 0.02; done`)
	const given = `{"cpu":"much","cpuset":"1,3","env":["A=b=c","MUSTER_POOL=forged","MUSTER_NEW=1","bare"],"mounts":["a"]}`
	start.Env, start.Version, start.Params = map[string]string{"A": "own"}, 1, paramsOf(t, given)
	ref := h.Submit(start)
	file, env, _ := strings.Cut(h.FirstLine(ref), " ")
	assert.Equal(t, "b=c lab 1,3 unset", env)
	h.Await("the parameters", func(s *agenttest.State) bool { return strings.Contains(s.Attempts[ref].Output, given) })

	h.Change(func(s *agenttest.State) {
		s.Attempts[ref].Version, s.Attempts[ref].Params = 2, paramsOf(t, `{"mounts": ["changed"]}`)
	})
	ended := h.Ended(ref)
	requireEnd(t, ended, model.OutcomeExited, 0)
	assert.Contains(t, ended.Output, `{"mounts":["changed"]}`)
	assert.NoFileExists(t, file)
}
