package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// taskShape is what a task needs of a host. A queue has many tasks and few shapes, so sizing works on shapes.
type taskShape struct {
	index     int // in demand.shapes
	resources model.Resources
	selector  model.Labels
	pin       model.Pin
	slots     float64
	perSize   []int // how many an empty host of each size holds
	orderable bool  // a host that the pool can launch would hold it
}

// taskBatch is the queued tasks that sizing cannot tell apart.
type taskBatch struct {
	shape    *taskShape
	group    string
	priority int
	tasks    []*Task
	wanted   int // how many of them the policy wants room for now
}

// demand is what a policy wants a pool to have room for.
type demand struct {
	shapes  []*taskShape
	batches []*taskBatch // by priority, and then the hardest to fit first
	slot    *taskShape
	spare   int // free slots to have besides
	keep    int // free slots that are not drawn down, though not ordered either
}

// readDemand sorts the queue into batches. A policy then says how much of each is wanted.
func readDemand(s *Snapshot) *demand {
	d := &demand{}
	d.slot = d.addShape(s, &Task{Shape: record.Shape{Resources: s.Pool.Slot}})
	index := batchIndex{shapes: map[shapeID]*taskShape{}, batches: map[batchID]*taskBatch{}}
	var batch *taskBatch
	for i := range s.Queue {
		task := &s.Queue[i]
		if batch == nil || !batch.admits(task) {
			batch = d.batchFor(s, task, index)
		}
		batch.tasks = append(batch.tasks, task)
	}
	slices.SortStableFunc(d.batches, func(a, b *taskBatch) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), compareBulk(b.shape.resources, a.shape.resources))
	})
	return d
}

type shapeID struct {
	cpus   model.CPU
	memory model.Bytes
	pin    model.Pin
	rest   string
}

type batchID struct {
	shape    *taskShape
	group    string
	priority int
}

type batchIndex struct {
	shapes  map[shapeID]*taskShape
	batches map[batchID]*taskBatch
}

func (d *demand) batchFor(s *Snapshot, task *Task, index batchIndex) *taskBatch {
	id := shapeID{cpus: task.Resources.CPUs, memory: task.Resources.Memory, pin: task.Pin}
	if len(task.Resources.Devices)+len(task.Selector) > 0 {
		// fmt writes maps in key order, and %#v quotes, so equal text means equal maps.
		id.rest = fmt.Sprintf("%#v%#v", task.Resources.Devices, task.Selector)
	}
	shape := index.shapes[id]
	if shape == nil {
		shape = d.addShape(s, task)
		index.shapes[id] = shape
	}
	key := batchID{shape, task.Group, task.Priority}
	batch := index.batches[key]
	if batch == nil {
		batch = &taskBatch{shape: shape, group: task.Group, priority: task.Priority}
		index.batches[key] = batch
		d.batches = append(d.batches, batch)
	}
	return batch
}

func (d *demand) addShape(s *Snapshot, task *Task) *taskShape {
	shape := &taskShape{index: len(d.shapes), resources: task.Resources, selector: task.Selector, pin: task.Pin, slots: slotsOf(task.Resources, &s.Pool)}
	shape.perSize = countPerSize(s, shape)
	shape.orderable = !s.Pool.Physical() && slices.ContainsFunc(shape.perSize, func(n int) bool { return n > 0 })
	d.shapes = append(d.shapes, shape)
	return shape
}

func (b *taskBatch) admits(task *Task) bool {
	want := b.shape.resources
	return task.Group == b.group && task.Priority == b.priority && task.Pin == b.shape.pin &&
		task.Resources.CPUs == want.CPUs && task.Resources.Memory == want.Memory &&
		maps.Equal(task.Resources.Devices, want.Devices) && maps.Equal(task.Selector, b.shape.selector)
}

func (t *taskShape) fits(room model.Resources, labels model.Labels) bool {
	return room.Holds(t.resources) && (len(t.selector) == 0 || labels.Match(t.selector))
}

// countIn returns how many of n tasks the room holds at once.
func (t *taskShape) countIn(room model.Resources, n int) int {
	if !room.Holds(t.resources) {
		return 0
	}
	if count := room.Count(t.resources); count > 0 {
		return min(count, n)
	}
	return n // they ask for nothing
}

// times returns what n tasks take together.
func (t *taskShape) times(n int) model.Resources {
	total := model.Resources{CPUs: t.resources.CPUs * model.CPU(n), Memory: t.resources.Memory * model.Bytes(n)}
	total.Devices = maps.Clone(t.resources.Devices)
	for kind := range total.Devices {
		total.Devices[kind] *= n
	}
	return total
}

// slotsOf weighs a request. One that asks for nothing that a slot has is still a task, and weighs one slot.
func slotsOf(request model.Resources, pool *model.Pool) float64 {
	if request.CPUs == pool.Slot.CPUs && request.Memory == pool.Slot.Memory && len(request.Devices) == 0 {
		return 1
	}
	return cmp.Or(request.Slots(pool.Slot), 1)
}

// compareBulk orders resources by devices, which are the scarcest, then by CPUs and memory.
func compareBulk(a, b model.Resources) int {
	if len(a.Devices)+len(b.Devices) > 0 {
		if order := cmp.Compare(deviceTotal(a), deviceTotal(b)); order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.Memory, b.Memory))
}

func deviceTotal(r model.Resources) int {
	total := 0
	for _, n := range r.Devices {
		total += n
	}
	return total
}
