package spec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/model"
)

func TestSampleIdleTasksAndUsers(t *testing.T) {
	config := readConfig(t, sample(t, "config.yaml"))
	assert.Equal(t, []model.IdleTemplate{
		{Name: "soak", Command: model.Command{"./soak.sh"}},
		{
			Name: "fuzz", Command: model.Command{"/bin/sh", "-c", `./fuzz --minutes "$MINUTES"`}, Env: map[string]string{"MINUTES": "20"},
			Resources: model.Resources{CPUs: 2 * model.Core}, Selector: model.Labels{"disk": "ssd"},
			Pin: model.PinCores, Timeout: model.Duration(30 * time.Minute), Cooldown: model.Duration(time.Hour),
		},
	}, config.Pools[2].IdleTasks)
	assert.Equal(t, []model.Share{{Name: "*", MaxQueued: 5000}, {Name: "ada@example.com", Weight: 2.5, MaxSlots: 40}}, config.Users)
}

func TestAnEmptyListOfUsersDiffersFromNone(t *testing.T) {
	assert.Equal(t, []model.Share{}, readConfig(t, "users: []").Users)
	assert.Nil(t, readConfig(t, "pools: []").Users)
}

func TestWrongUsers(t *testing.T) {
	for users, want := range map[string]string{
		`{weight: 2}`:                 "users[0].name: the user needs a name",
		`{name: "a*"}`:                `users[0].name: user name "a*" is not allowed`,
		`{name: (idle)}`:              `users[0].name: user name "(idle)" is not allowed`,
		`{name: "*"}, {name: "*"}`:    `users[1].name: user "*" is already listed as users[0]`,
		`{name: a, weight: -1}`:       "users[0].weight: -1 is too low",
		`{name: a, max_slots: -0.5}`:  "users[0].max_slots: -0.5 is too low",
		`{name: a, max_queued: -1}`:   "users[0].max_queued: -1 is too low",
		`{name: a, max_queued: many}`: "users[0].max_queued: ",
	} {
		assert.ErrorContains(t, configError("users: ["+users+"]"), want)
	}
}

func TestWrongStaticPools(t *testing.T) {
	idle := func(fields string) string { return "idle_tasks: [{name: a, command: x, " + fields + "}]" }
	for _, c := range []struct{ settings, want string }{
		{"overflow: p", "overflow: a pool cannot overflow into itself"},
		{"overflow: a/b", `overflow: pool name "a/b" is not allowed`},
		{"overflow_wait: -1s", "overflow_wait: "},
		{"quarantine_after: -1", "quarantine_after: -1 is too low"},
		{"idle_tasks: [{command: x}]", "idle_tasks[0].name: the idle task needs a name"},
		{"idle_tasks: [{name: a}]", "idle_tasks[0].command: there is nothing to run"},
		{"idle_tasks: [&a {name: a, command: x}, *a]", `idle_tasks[1].name: idle task name "a" is already used`},
		{"idle_tasks: [" + strings.Repeat("{}, ", 101) + "]", "idle_tasks: has 101 idle tasks, and the limit is 100"},
		{idle("env: {MUSTER_POOL: x}"), "idle_tasks[0].env.MUSTER_POOL: the agent sets this variable"},
		{idle("devices: {gpu: -1}"), "idle_tasks[0].devices.gpu: -1 is too low"},
		{idle("selector: {a.b: c}"), "idle_tasks[0].selector.a.b: label name"},
		{"boot: {kernel: 'a b'}", "boot.kernel: "},
		{idle(`boot: {args: ["a\nb"]}`), "idle_tasks[0].boot.args[0]: "},
		{idle("cooldown: -1s"), "idle_tasks[0].cooldown: "},
	} {
		assert.ErrorContains(t, configError("pools: [{name: p, provider: static, "+c.settings+"}]"), "pools[0]."+c.want)
	}
	readConfig(t, "pools: [{name: p, provider: static, "+idle("env: {}, selector: {}")+"}, {name: q, provider: static, idle_tasks: []}]")
}

func TestLaunchedPoolsRefusePhysicalSettings(t *testing.T) {
	for _, setting := range []string{"idle_tasks: [{name: a, command: x}]", "overflow: q", "overflow_wait: 5s", "boot: {kernel: k}"} {
		name, _, _ := strings.Cut(setting, ":")
		assert.ErrorContains(t, configError("pools: [{name: p, provider: local, "+setting+"}]"), name+": does not apply to a local pool")
	}
}

func TestATasksBootSectionIsChecked(t *testing.T) {
	assert.ErrorContains(t, tasksError(`[{command: x, boot: {initrds: ["a\nb"]}}]`), "tasks[0].boot.initrds[0]: ")
}
