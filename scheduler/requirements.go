package scheduler

import (
	"fmt"
	"maps"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// requirements is the part of a record.Shape that decides which hosts can hold a task.
type requirements struct {
	resources model.Resources
	selector  model.Labels
	pin       model.Pin
}

func requirementsOf(shape *record.Shape) requirements {
	return requirements{resources: shape.Resources, selector: shape.Selector, pin: shape.Pin}
}

// sameAs reports whether the shape has these requirements. It is faster than comparing keys.
func (r *requirements) sameAs(shape *record.Shape) bool {
	return shape.Pin == r.pin && shape.Resources.CPUs == r.resources.CPUs && shape.Resources.Memory == r.resources.Memory &&
		maps.Equal(shape.Resources.Devices, r.resources.Devices) && maps.Equal(shape.Selector, r.selector)
}

// requirementsKey is requirements in a form that can key a map.
type requirementsKey struct {
	cpus   model.CPU
	memory model.Bytes
	pin    model.Pin
	maps   string
}

func (r *requirements) key() requirementsKey {
	key := requirementsKey{cpus: r.resources.CPUs, memory: r.resources.Memory, pin: r.pin}
	if len(r.resources.Devices)+len(r.selector) > 0 {
		// fmt writes maps in key order, and %#v quotes, so equal text means equal maps.
		key.maps = fmt.Sprintf("%#v%#v", r.resources.Devices, r.selector)
	}
	return key
}
