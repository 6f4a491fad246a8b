package model

import (
	"bytes"
	"encoding/json"

	"github.com/pkg/errors"
)

// Command is a program and its arguments. Where a file or request gives a string instead, /bin/sh runs it.
type Command []string

// UnmarshalJSON reads a list of words, or a script.
func (c *Command) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte(`"`)) {
		return errors.WithStack(json.Unmarshal(data, (*[]string)(c)))
	}
	var script string
	if err := json.Unmarshal(data, &script); err != nil {
		return errors.WithStack(err)
	}
	*c = nil
	if script != "" {
		*c = Command{"/bin/sh", "-c", script}
	}
	return nil
}

// Submission is a batch of tasks, which is stored whole or not at all.
type Submission struct {
	Pool           string      `json:"pool,omitempty" doc:"For the tasks that name none."`
	User           string      `json:"user,omitempty" doc:"Only an admin may name someone else."`
	IdempotencyKey string      `json:"idempotency_key,omitempty" doc:"Repeating a submission with the same key returns the first one's tasks."`
	Groups         []GroupSpec `json:"groups,omitempty"`
	Tasks          []TaskSpec  `json:"tasks"`
}

// TaskSpec asks for one task. What it leaves out of its resources comes from the pool's slot.
type TaskSpec struct {
	Name    string            `json:"name,omitempty" doc:"Run times are learnt by name. The default is the program's."`
	Pool    string            `json:"pool,omitempty"`
	Command Command           `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	Resources
	Selector  Labels   `json:"selector,omitempty" doc:"Labels that its host must have."`
	Pin       Pin      `json:"pin,omitempty" doc:"none, cores, zone or exclusive."`
	Plugins   Params   `json:"plugins,omitempty" doc:"A section for each resource plug-in that concerns it."`
	Priority  int      `json:"priority,omitempty" doc:"Higher goes first."`
	Timeout   Duration `json:"timeout,omitempty" doc:"No limit by default."`
	Retries   *int     `json:"retries,omitempty" doc:"How often it may be requeued after losing its host; 2 by default."`
	DependsOn []string `json:"depends_on,omitempty" doc:"Names of tasks in this submission, or ids of earlier ones."`
	Group     string   `json:"group,omitempty"`
	Boot      *Boot    `json:"boot,omitempty" doc:"Run on a network-booted machine, with these in place of the pool's."`
}

// GroupSpec describes tasks that share set-up, teardown and a work folder on each host.
type GroupSpec struct {
	Name     string  `json:"name" bson:"name"`
	Setup    Command `json:"setup,omitempty" bson:"setup,omitempty"`
	Teardown Command `json:"teardown,omitempty" bson:"teardown,omitempty"`
	MaxHosts int     `json:"max_hosts,omitempty" bson:"max_hosts,omitempty" doc:"No limit by default. With 1, the members run in order."`
}

// Receipt acknowledges a submission.
type Receipt struct {
	Tasks    []string `json:"tasks" doc:"Ids, in the order submitted."`
	Repeated bool     `json:"repeated,omitempty" doc:"The idempotency key was known, and nothing new was stored."`
}
