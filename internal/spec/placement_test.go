package spec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

func TestPinsGetTheirUsualSpelling(t *testing.T) {
	for written, want := range map[string]model.Pin{"None": "", "CORES": model.PinCores, "zone": model.PinZone, "exclusive": model.PinExclusive} {
		assert.Equal(t, want, readTasks(t, "- {command: a, pin: "+written+"}").Tasks[0].Pin)
		config, _, err := spec.ReadConfig("f", strings.NewReader("pools: [{name: p, provider: static, idle_tasks: [{name: a, command: a, pin: "+written+"}]}]"))
		require.NoError(t, err)
		assert.Equal(t, want, config.Pools[0].IdleTasks[0].Pin)
	}
}

func TestSectionsKeepTheirTypes(t *testing.T) {
	for section, want := range map[string]string{
		`{a: 1.10, b: "2", c: True, d: ~, e: [x, -3, []], Max-Size: yes}`: `{"a":1.10,"b":"2","c":true,"d":null,"e":["x",-3,[]],"Max-Size":"yes"}`,
		`[010, 0x1f, .inf, 2026-01-02, 12345678901234567890123]`:          `["010","0x1f",".inf","2026-01-02",12345678901234567890123]`,
		`{<<: {a: 1, b: 2}, a: 3}`:                                        `{"a":3,"b":2}`,
		`null`:                                                            `{}`,
		`text`:                                                            `"text"`,
	} {
		assert.Equal(t, want, string(readTasks(t, "- {command: a, plugins: {p.sh: "+section+"}}").Tasks[0].Plugins["p.sh"]))
	}
	const section = `{"a":[1e3,"1",true,"true",null,{}]}`
	assert.Equal(t, section, string(readTasks(t, `[{"command": "a", "plugins": {"p": `+section+`}}]`).Tasks[0].Plugins["p"]))
}

func TestWrongPinsAndSections(t *testing.T) {
	half := strings.Repeat("x", 8<<10)
	for fields, want := range map[string]string{
		"pin: core":                                   `.pin: unknown pin "core" (did you mean "cores"?)`,
		"pin: zone, boot: {kernel: k}":                ".pin: a machine that boots from the network takes no pins",
		"plugins: {../sh: {}}":                        `plug-in name "../sh" is not allowed`,
		"plugins: {CPU: {}}":                          "is built in",
		"plugins: [gpu]":                              ".plugins: expected a mapping",
		"plugins: {p: {a: 1, a: 2}}":                  ".plugins.p.a: is given twice",
		"plugins: {p: " + half + ", q: " + half + "}": "and the limit is 16384",
		"env: {MUSTER_CPUS: 0}":                       "the agent sets this variable",
		"env: {MUSTER_PARAMS_FILE: f}":                "the agent sets this variable",
	} {
		_, _, err := spec.ReadSubmission("f", strings.NewReader("- {command: a, "+fields+"}"), "p")
		assert.ErrorContains(t, err, want)
	}
	for _, section := range []string{"{", "\"\xff\""} {
		task := model.TaskSpec{Command: model.Command{"a"}, Plugins: model.Params{"p": []byte(section)}}
		assert.ErrorContains(t, spec.CheckSubmission(&model.Submission{Pool: "p", Tasks: []model.TaskSpec{task}}), "plugins.p: is not JSON")
	}
}

func TestWrongPlacementSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"placement: spred":    `did you mean "spread"`,
		"plugins: [gpu, gpu]": "plugins[1]: plug-in \"gpu\" is listed twice",
		"plugins: [memory]":   "is built in",
		"plugins: [/bin/sh]":  "is not allowed",
		"sizes: [{name: s, cpus: 2, memory: 1GiB, zones: 3}]":  "zones: 2 CPUs do not make 3 zones",
		"sizes: [{name: s, cpus: 2, memory: 1GiB, zones: -1}]": "zones: -1 is too low",
	} {
		_, _, err := spec.ReadConfig("f", strings.NewReader("pools: [{name: p, provider: local, "+settings+"}]"))
		assert.ErrorContains(t, err, want)
	}
}
