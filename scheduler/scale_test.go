package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/scheduler/forecast"
)

func TestAHostTakesALimitedNumberOfTinyTasks(t *testing.T) {
	f, tiny := newFleet(), model.Resources{CPUs: 1, Memory: model.MiB}
	f.Pool.Sizes[0].Resources = cores(64)
	host := f.AddIdle(0)
	host.Work = slices.Repeat([]record.Assignment{{Resources: tiny}}, record.MaxHostTasks-2)
	f.Enqueue(2*record.MaxHostTasks+3, scheduler.Task{Shape: record.Shape{Resources: tiny}})
	assert.Len(t, f.placed(), 2)
	assert.Equal(t, 3, hostsOrdered(scheduler.Allocate(f.Snapshot)))
	overflow, _ := scheduler.Overflow(f.Snapshot)
	assert.Len(t, overflow, 2*record.MaxHostTasks+1)
	for _, want := range []bool{true, true, false} {
		assert.Equal(t, want, admit(host, f.Queue[0]))
	}
}

// distinctSizes has four full hosts, and tasks that each ask for another amount of memory.
func distinctSizes(tasks int) *fleet {
	f := newFleet()
	for range 4 {
		f.AddBusy("build", time.Minute)
	}
	for i := range tasks {
		request := model.Resources{CPUs: model.Core, Memory: 512*model.MiB + model.Bytes(i*7919%tasks)*1024}
		shape := record.Shape{Pool: f.Pool.Name, User: "ann", Resources: request, Slots: 1}
		f.Queue = append(f.Queue, scheduler.Task{ID: fmt.Sprintf("t%07d", i), ReadyAt: f.Ago(time.Hour), Shape: shape})
	}
	return f
}

func timePerTask(b *testing.B, tasks int, run func()) {
	for b.Loop() {
		run()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*tasks), "ns/task")
}

func BenchmarkDispatchOfDistinctSizes(b *testing.B) {
	for _, free := range []int{0, 1} {
		for _, tasks := range []int{20_000, 200_000} {
			b.Run(fmt.Sprintf("%d free/%d", free, tasks), func(b *testing.B) {
				f := distinctSizes(tasks)
				f.Hosts[0].Capacity = cores(1 + free)
				in := scheduler.DispatchInput{Now: f.Now, Hosts: f.Hosts, Limit: 500}
				for i := range f.Queue {
					in.Lanes = append(in.Lanes, scheduler.Lane{Key: f.Queue[i].ID, Tasks: f.Queue[i : i+1], More: true})
				}
				timePerTask(b, tasks, func() { scheduler.Dispatch(in) })
			})
		}
	}
}

func BenchmarkAllocateForDistinctSizes(b *testing.B) {
	for _, c := range []struct {
		name    string
		arrange func(*model.Pool)
	}{
		{"at max_hosts", func(p *model.Pool) { p.MaxHosts = 4 }},
		{"reactive", func(*model.Pool) {}},
		{"utilization", func(p *model.Pool) { p.Policy = model.PolicyUtilization }},
		{"forecast", func(p *model.Pool) { p.Policy = model.PolicyForecast }},
		{"two sizes", func(p *model.Pool) {
			p.Sizes = append(p.Sizes, model.Size{Name: "large", Resources: cores(8), Price: 0.3})
		}},
		{"two sizes by decay", func(p *model.Pool) {
			p.Strategy, p.Sizes = model.StrategyDecay, append(p.Sizes, model.Size{Name: "large", Resources: cores(8), Price: 0.3})
		}},
	} {
		for _, tasks := range []int{20_000, 200_000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, tasks), func(b *testing.B) {
				f := distinctSizes(tasks)
				f.Pool.MaxHosts, f.Forecast = tasks/2, new(forecast.State)
				c.arrange(&f.Pool)
				timePerTask(b, tasks, func() { scheduler.Observe(&f.Snapshot); scheduler.Allocate(f.Snapshot) })
			})
		}
	}
}
