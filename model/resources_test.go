package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/model"
)

func resources(cpus model.CPU, memory model.Bytes, gpus int) model.Resources {
	r := model.Resources{CPUs: cpus * model.Core, Memory: memory * model.GiB}
	if gpus != 0 {
		r.Devices = map[string]int{"gpu": gpus}
	}
	return r
}

func TestArithmeticLeavesItsOperands(t *testing.T) {
	a, b := resources(4, 8, 2), resources(1, 16, 1)
	assert.Equal(t, resources(5, 24, 3), a.Plus(b))
	assert.Equal(t, resources(3, -8, 1), a.Minus(b))
	assert.Equal(t, resources(4, 8, 2), a)
	assert.Equal(t, resources(1, 16, 1), b)
}

func TestCountGoesByTheScarcestResource(t *testing.T) {
	host := resources(8, 16, 2)
	assert.Equal(t, 2, host.Count(resources(3, 1, 0)))
	assert.Equal(t, 4, host.Count(resources(1, 4, 0)))
	assert.Equal(t, 1, host.Count(resources(1, 1, 2)))
	assert.Zero(t, host.Count(model.Resources{Devices: map[string]int{"fpga": 1}}))
	assert.Zero(t, host.Count(model.Resources{}))
	assert.Zero(t, resources(-2, 1, 0).Count(resources(1, 1, 0)))
}

func TestCountAgreesWithHolds(t *testing.T) {
	draw := func(t *rapid.T, most int) model.Resources {
		amount := rapid.IntRange(0, most)
		return resources(model.CPU(1+amount.Draw(t, "cpus")), model.Bytes(amount.Draw(t, "memory")), amount.Draw(t, "gpus"))
	}
	rapid.Check(t, func(t *rapid.T) {
		host, request := draw(t, 32), draw(t, 4)
		placed := 0
		for free := host; free.Holds(request); free = free.Minus(request) {
			placed++
		}
		require.Equal(t, placed, host.Count(request))
	})
}

func TestSlotsGoByTheLargestShare(t *testing.T) {
	slot := resources(2, 4, 0)
	assert.InDelta(t, 0.5, resources(1, 1, 0).Slots(slot), 0)
	assert.InDelta(t, 4, resources(1, 16, 9).Slots(slot), 0)
	assert.InDelta(t, 3, resources(1, 1, 3).Slots(resources(2, 4, 1)), 0)
}

func TestResourcesString(t *testing.T) {
	assert.Equal(t, "1 CPU", resources(1, 0, 0).String())
	assert.Equal(t, "4 CPUs, 8GiB, 2 gpu", resources(4, 8, 2).String())
}

func TestLabels(t *testing.T) {
	labels := model.Labels{"os": "linux", "arch": "arm64"}
	assert.Equal(t, "arch=arm64,os=linux", labels.String())
	assert.True(t, labels.Match(nil))
	assert.True(t, labels.Match(model.Labels{"os": "linux"}))
	assert.False(t, labels.Match(model.Labels{"os": "linux", "arch": "amd64"}))
	assert.False(t, labels.Match(model.Labels{"fast": ""}))
}
