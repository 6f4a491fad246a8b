// Package confine keeps processes to their CPUs, CPU time and memory: with a cgroup (v2) where the agent has been
// given one, and otherwise, as far as that goes, with CPU affinity. On systems other than Linux it does nothing.
package confine

import (
	"os"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/model"
)

// Limits are what a task may use. A zero field sets no limit.
type Limits struct {
	CPUs   string      `json:"cpus,omitempty"`  // a list such as 0-3,8
	Zones  string      `json:"zones,omitempty"` // those that its memory comes from; counts only at start
	Quota  model.CPU   `json:"quota,omitempty"`
	Memory model.Bytes `json:"memory,omitempty"`
}

// Task is a running command and all that it has started.
type Task struct {
	Supervisor proc.ID // leads the session in which the command was started
	Leader     int     // the command's pid, and its process group
	Mark       string  // a NAME=value in its environment alone, which identifies daemons that have lost their parent
	Cgroup     Cgroup
	Limits     Limits
	InPlace    bool // its CPUs are as they were, so its threads keep any affinity that they have given themselves
}

// Start is os.StartProcess for a process that is within its limits from its first instruction. It makes the cgroup,
// if there is to be one, and the caller removes it, also after a failure.
func Start(program string, args []string, attr *os.ProcAttr, cgroup Cgroup, limits Limits) (*os.Process, error) {
	if cgroup.Path == "" {
		return startWithLimits(program, args, attr, limits)
	}
	dir, err := cgroup.create(limits)
	if err != nil {
		return nil, setupError("its cgroup", err)
	}
	defer dir.Close()
	startInside(attr.Sys, dir)
	if !cgroup.CPUSet {
		return startWithLimits(program, args, attr, limits)
	}
	// The kernel would remember an affinity, and keep the task to it when its cpuset grows.
	process, err := startWithLimits(program, args, attr, Limits{Zones: limits.Zones})
	if err == nil {
		fixInheritedAffinity(process.Pid, limits.CPUs)
	}
	return process, err
}

// setupError drops the cause's type, so that its errno is not mistaken for a fault of the command.
func setupError(what string, cause error) error {
	return errors.Errorf("setting up %s: %s", what, cause.Error())
}

// Apply gives running tasks their limits. It does what it can for each, and returns a failure if there was one.
func Apply(tasks []Task) (failure error) {
	var byAffinity []Task
	for _, task := range tasks {
		// The cgroup is gone if the task has just ended.
		if err := task.Cgroup.limit(task.Limits); err != nil && task.Cgroup.exists() {
			failure = err
		}
		if !task.Cgroup.CPUSet && !task.InPlace && task.Limits.CPUs != "" {
			byAffinity = append(byAffinity, task)
		}
	}
	if err := moveTrees(byAffinity); err != nil {
		return err
	}
	return failure
}
