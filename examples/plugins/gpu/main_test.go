package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTasksKeepTheirGPUsAndStayInTheirZones(t *testing.T) {
	var in request
	in.Host.Devices, in.Host.Zones = 4, []zone{{ID: 0, Devices: 2}, {ID: 1, Devices: 2}}
	in.Tasks = []task{
		{ID: "pinned", Devices: 1, Zones: []zone{{ID: 1, Devices: 1}}},
		{ID: "running", Devices: 1, Previous: &params{GPUs: []int{2}}},
		{ID: "loose", Devices: 2}, {ID: "none"}, {ID: "late", Devices: 1},
	}
	out := assign(in)
	assert.Equal(t, []int{3}, out.Tasks["pinned"].GPUs)
	assert.Equal(t, []int{2}, out.Tasks["running"].GPUs)
	assert.Contains(t, out.Tasks["loose"].Env, "CUDA_VISIBLE_DEVICES=0,1")
	assert.Contains(t, out.Tasks["none"].Env, "CUDA_VISIBLE_DEVICES=")
	assert.Equal(t, map[string]string{"late": "it needs 1 GPUs, and 0 are free where it runs"}, out.Errors)
}
