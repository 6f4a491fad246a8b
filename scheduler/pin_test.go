package scheduler_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/scheduler/numa"
)

func withZones(host *record.Host, zones int, choice model.ZoneChoice) *record.Host {
	host.Report = &model.HostReport{Topology: *numa.Even(host.Capacity, zones), ZoneChoice: choice}
	return host
}

// admit plays the applier.
func admit(host *record.Host, task scheduler.Task) bool {
	task.Pool = host.Pool
	grant, ok := scheduler.Admit(host, &task, scheduler.Group{})
	for i := range host.Work {
		if slices.Contains(grant.Preempt, host.Work[i].Task) {
			host.Work[i].Stop = "pre-empted"
		}
	}
	if ok {
		host.Work = append(host.Work, record.Assignment{
			Task: task.ID, Resources: grant.Charge, Pin: task.Pin, Zones: grant.Zones, Assumed: task.Pin.Pinned(), Idle: task.ForHost != "",
		})
	}
	return ok
}

func remap(host *record.Host, runs map[string]record.PluginRun) int {
	changes := scheduler.Remap(host, runs)
	for _, change := range changes {
		host.Work[change.Index].Runtime = change.Runtime
	}
	return len(changes)
}

func params(text string) (p model.Params) {
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		panic(err)
	}
	return p
}

func assertParams(t *testing.T, want string, got model.Params) {
	t.Helper()
	encoded, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, want, string(encoded))
}

func TestASecondExclusiveTaskWaitsForTheReportOnlyWhenTheHostChooses(t *testing.T) {
	f, host := newLab(8)
	f.Enqueue(2, scheduler.Task{Shape: record.Shape{Pin: model.PinExclusive, Resources: cores(2)}})
	withZones(host, 2, model.ZoneChoiceScheduler)
	assert.Equal(t, []string{"1:h1", "2:h1"}, f.placed())
	withZones(host, 2, model.ZoneChoiceHost)
	assert.Equal(t, []string{"1:h1"}, f.placed())

	require.True(t, admit(host, f.Queue[0]))
	f.Queue = f.Queue[1:]
	host.Work = scheduler.Confirm(host, []scheduler.Consumer{{Task: "t1", Zones: []model.ZoneShare{{Zone: 1, CPUs: []int{4, 5, 6, 7}, Memory: 4 * model.GiB}}}})
	assert.Equal(t, []string{"2:h1"}, f.placed())
}

func TestIdleWorkIsPreemptedForItsCores(t *testing.T) {
	_, host := newLab(8)
	withZones(host, 2, model.ZoneChoiceScheduler)
	for _, id := range []string{"a", "b"} {
		require.True(t, admit(host, scheduler.Task{ID: id, Placement: model.PlaceSpread, Shape: record.Shape{ForHost: host.ID, Pin: model.PinZone, Resources: cores(1)}}))
	}
	urgent := scheduler.Task{Shape: record.Shape{Pool: host.Pool, Pin: model.PinZone, Resources: cores(4)}}
	require.False(t, admit(host, urgent), "reservations are never filtered")
	host.Work = scheduler.Confirm(host, []scheduler.Consumer{{Task: "a"}, {Task: "b"}})
	grant, ok := scheduler.Admit(host, &urgent, scheduler.Group{})
	require.True(t, ok)
	assert.Equal(t, []string{"b"}, grant.Preempt, "six CPUs are free, but no four in one zone")
}

func TestPinnedDemandOrdersOnlySizesThatHoldIt(t *testing.T) {
	f := newFleet()
	f.Pool.Sizes = []model.Size{{Name: "split", Resources: cores(8), Zones: 2, Price: 1}, {Name: "flat", Resources: cores(8), Price: 2}}
	f.Enqueue(1, scheduler.Task{Shape: record.Shape{Pin: model.PinZone, Resources: cores(6)}})
	assert.Equal(t, map[string]int{"flat": 1}, sizesOrdered(scheduler.Allocate(f.Snapshot)))

	f.Layouts = map[string]*model.Topology{"flat": numa.Even(cores(8), 4)}
	plan := scheduler.Allocate(f.Snapshot)
	assert.Empty(t, plan.Launch)
	assert.Contains(t, plan.Refusals[0], "no size has zones that hold 6 CPUs")

	f.Queue, f.Layouts = nil, nil
	f.Enqueue(4, scheduler.Task{Shape: record.Shape{Pin: model.PinExclusive}})
	assert.Equal(t, map[string]int{"split": 2}, sizesOrdered(scheduler.Allocate(f.Snapshot)))
}

func TestRemapMovesSharedTasksOffPinnedCoresAndBack(t *testing.T) {
	_, host := newLab(4)
	withZones(host, 1, model.ZoneChoiceScheduler)
	admit(host, scheduler.Task{ID: "shared", Shape: record.Shape{Resources: cores(1)}})
	remap(host, nil)
	admit(host, scheduler.Task{ID: "pinned", Shape: record.Shape{Pin: model.PinCores, Resources: cores(2)}})
	require.Equal(t, 2, remap(host, nil))
	assertParams(t, `{"cpuset": "2-3", "cpu": 1, "memory": "1GiB"}`, host.Work[0].Runtime.Params)
	assertParams(t, `{"memory": "2GiB"}`, host.Work[1].Runtime.Params)

	host.Work = host.Work[:1]
	require.Equal(t, 1, remap(host, nil))
	assertParams(t, `{"cpuset": "0-3", "cpu": 1, "memory": "1GiB"}`, host.Work[0].Runtime.Params)
	assert.Equal(t, 3, host.Work[0].Runtime.Version)
}

func TestAFailingPluginLeavesOnlyItsOwnTasksAsTheyWere(t *testing.T) {
	_, host := newLab(4)
	withZones(host, 1, model.ZoneChoiceScheduler)
	admit(host, scheduler.Task{ID: "gpu", Shape: record.Shape{Resources: cores(1)}})
	admit(host, scheduler.Task{ID: "plain", Shape: record.Shape{Resources: cores(1)}})
	host.Work[0].Runtime.Sections = params(`{"gpu": {}}`)
	require.Equal(t, 1, remap(host, nil), "a task waits for its plug-ins")
	good := map[string]record.PluginRun{"gpu": {Results: map[string]model.Params{"gpu": params(`{"env": ["GPU=0"]}`)}}}
	remap(host, good)
	before := host.Work[0].Runtime

	admit(host, scheduler.Task{ID: "pinned", Shape: record.Shape{Pin: model.PinCores, Resources: cores(1)}})
	remap(host, map[string]record.PluginRun{"gpu": {Errors: map[string]string{"gpu": "exit status 1"}}})
	remap(host, nil)
	assert.Equal(t, before.Params, host.Work[0].Runtime.Params)
	assert.Equal(t, "plug-in gpu failed: exit status 1", host.Work[0].Runtime.Error)
	assert.JSONEq(t, `"1-3"`, string(host.Work[1].Runtime.Params["cpuset"]))

	remap(host, good)
	assertParams(t, `{"cpuset": "1-3", "cpu": 1, "memory": "1GiB", "env": ["GPU=0"]}`, host.Work[0].Runtime.Params)
	assert.Empty(t, host.Work[0].Runtime.Error)
}

func TestMerge(t *testing.T) {
	inputs := map[string]model.Params{"y": params(`{"mounts": ["b"], "memory": "1GiB", "n": 1.0}`), "x": params(`{"mounts": ["a"], "cpu": 1.2, "n": 1}`)}
	stored, err := bson.Marshal(inputs)
	require.NoError(t, err)
	var decoded map[string]model.Params
	require.NoError(t, bson.Unmarshal(stored, &decoded))
	merged, clash := scheduler.Merge(decoded)
	require.Empty(t, clash)
	assertParams(t, `{"mounts": ["a", "b"], "cpu": 1.2, "memory": "1GiB", "n": 1}`, merged)
	assert.Equal(t, inputs, decoded, "inputs are not modified")

	merged, _ = scheduler.Merge(map[string]model.Params{"a": params(`{"k": ["1"]}`), "b": params(`{"k": ["2"]}`), "c": params(`{"k": ["1"]}`)})
	assertParams(t, `{"k": ["1", "2"]}`, merged)
	for _, other := range []string{`2`, `"1"`, `[1]`, `[null]`, `null`, `{}`} {
		_, clash = scheduler.Merge(map[string]model.Params{"b": params(`{"k": ` + other + `}`), "a": params(`{"k": ["1"]}`)})
		assert.Equal(t, `plug-ins a and b set "k" to different values`, clash, other)
	}
}

// Placements, endings, and reports that come late or out of order.
func TestNothingIsEverOvercommitted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, host := newLab(12)
		host.Capacity.Devices = map[string]int{"gpu": 4}
		withZones(host, drawOne(t, "zones", 1, 2, 4), drawOne(t, "choice", model.ZoneChoiceScheduler, model.ZoneChoiceHost))
		var inFlight [][]scheduler.Consumer
		made := 0
		t.Repeat(map[string]func(*rapid.T){
			"place": func(t *rapid.T) {
				made++
				admit(host, scheduler.Task{
					ID: fmt.Sprint("t", made), Placement: drawOne(t, "placement", model.PlacePack, model.PlaceSpread),
					Shape: record.Shape{ForHost: drawOne(t, "idle", "", "", host.ID), Pin: drawOne(t, "pin", model.PinNone, model.PinCores, model.PinZone, model.PinExclusive), Resources: model.Resources{
						CPUs: drawOne[model.CPU](t, "cpus", 290, 500, 1000, 1300, 2000, 4700), Memory: model.Bytes(1+drawUpTo(t, "gib", 2)) * model.GiB,
						Devices: map[string]int{"gpu": drawUpTo(t, "gpus", 1)},
					}},
				})
			},
			"end": func(t *rapid.T) {
				if len(host.Work) > 0 {
					i := drawUpTo(t, "task", len(host.Work)-1)
					host.Work = slices.Delete(host.Work, i, i+1)
				}
			},
			"send a report": func(*rapid.T) { inFlight = append(inFlight, reportOf(host)) },
			"deliver a report": func(t *rapid.T) {
				if len(inFlight) > 0 {
					before := len(host.Work)
					host.Work = scheduler.Confirm(host, drawOne(t, "report", inFlight...))
					require.Len(t, host.Work, before, "a report brings no reservation back")
				}
			},
			"": func(t *rapid.T) {
				remap(host, nil)
				require.Zero(t, remap(host, nil), "remap is idempotent")
				requireWithinCapacity(t, host)
			},
		})
	})
}

// reportOf plays an agent, which chooses for each task without regard to the others that are waiting.
func reportOf(host *record.Host) (consumers []scheduler.Consumer) {
	for _, a := range host.Work {
		if ledger := numa.New(&host.Report.Topology, scheduler.Settled(host.Work), nil); a.Pin.Pinned() && len(a.Zones) == 0 {
			a.Zones = ledger.Choose(&numa.Request{Pin: a.Pin, Resources: a.Resources})
		}
		consumers = append(consumers, scheduler.Consumer{Task: a.Task, Zones: a.Zones})
	}
	return consumers
}

func requireWithinCapacity(t *rapid.T, host *record.Host) {
	perCPU, perZone, owners := map[int]model.CPU{}, map[int]model.Resources{}, map[int][]model.Pin{}
	sharing := false
	for _, a := range scheduler.Settled(host.Work) {
		sharing = sharing || !a.Pin.Pinned()
		for _, share := range a.Zones {
			perZone[share.Zone], owners[share.Zone] = perZone[share.Zone].Plus(numa.Total([]model.ZoneShare{share})), append(owners[share.Zone], a.Pin)
			for _, cpu := range share.CPUs {
				perCPU[cpu] += model.Core
			}
			if share.Fraction > 0 {
				perCPU[share.SplitCPU] += share.Fraction
			}
		}
		if a.Pin.Pinned() {
			require.GreaterOrEqual(t, numa.Total(a.Zones).CPUs, a.Resources.CPUs)
		}
	}
	for cpu, used := range perCPU {
		require.LessOrEqual(t, used, model.Core, "CPU %d", cpu)
	}
	for _, z := range host.Report.Topology.Zones {
		has := model.Resources{CPUs: model.CPU(len(z.CPUs)) * model.Core, Memory: z.Memory, Devices: z.Devices}
		require.True(t, has.Holds(perZone[z.ID]), "zone %d", z.ID)
		require.True(t, len(owners[z.ID]) <= 1 || !slices.Contains(owners[z.ID], model.PinExclusive), "zone %d is shared", z.ID)
	}
	require.True(t, !sharing || len(perCPU) < len(host.Report.Topology.CPUs), "unpinned tasks have no core")
}

// Each round places one task, so this includes building the view of every host.
func BenchmarkChooseAmong1000HostsOf8Zones(b *testing.B) {
	f := newFleet()
	for i := range 1000 {
		host := f.AddIdle(time.Minute)
		host.Capacity = cores(64)
		withZones(host, 8, model.ZoneChoiceScheduler)
		for range i % 5 {
			admit(host, scheduler.Task{Shape: record.Shape{Pin: model.PinZone, Resources: cores(1 + i%7)}})
		}
	}
	for _, pin := range []model.Pin{model.PinNone, model.PinCores, model.PinZone, model.PinExclusive} {
		for _, tasks := range []int{1, 100} {
			f.Queue = nil
			f.Enqueue(tasks, scheduler.Task{Shape: record.Shape{Pin: pin, Resources: cores(4)}})
			in := f.dispatchInput(tasks)
			b.Run(fmt.Sprint(pin, "-", tasks), func(b *testing.B) {
				for b.Loop() {
					require.Len(b, scheduler.Dispatch(in).Placements, tasks)
				}
				b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*tasks), "ms/task")
			})
		}
	}
}

func TestAnExclusiveTaskNeedsRoomForAllThatItTakes(t *testing.T) {
	_, host := newLab(8)
	host.Capacity.Devices = map[string]int{"gpu": 2}
	withZones(host, 2, model.ZoneChoiceScheduler)
	require.True(t, admit(host, scheduler.Task{Shape: record.Shape{Resources: model.Resources{CPUs: model.Core, Memory: 5 * model.GiB}}}))
	assert.False(t, admit(host, scheduler.Task{Shape: record.Shape{Pin: model.PinExclusive, Resources: cores(1)}}), "a zone has 4 GiB, and 3 are left")

	host.Work = nil
	require.True(t, admit(host, scheduler.Task{Shape: record.Shape{Resources: withGPUs(cores(1), 1)}}))
	assert.False(t, admit(host, scheduler.Task{Shape: record.Shape{Pin: model.PinZone, Resources: withGPUs(cores(1), 1)}}), "the GPU in use may be either zone's")

	host.Work, host.Capacity = nil, cores(2)
	require.True(t, admit(host, scheduler.Task{Shape: record.Shape{Pin: model.PinExclusive, Resources: cores(1)}}))
	assert.Zero(t, host.Free().CPUs+model.CPU(host.Free().Memory))
}
