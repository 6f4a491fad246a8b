package spec

import (
	"maps"
	"slices"

	"github.com/musterfleet/muster/model"
)

const (
	maxTasks          = 10_000
	maxIdempotencyKey = 200
)

// CheckSubmission checks a batch of tasks and gives each its pool, name and retries. The error is Problems.
func CheckSubmission(submission *model.Submission) error {
	var c checker
	if submission.Pool != "" {
		c.passes("pool", CheckName("pool", submission.Pool))
	}
	if submission.User != "" {
		c.passes("user", CheckUser(submission.User))
	}
	c.passes("idempotency_key", checkLine(submission.IdempotencyKey, maxIdempotencyKey))
	dropEmptyList(&submission.Groups)
	switch {
	case len(submission.Tasks) == 0:
		c.addf("tasks", "there are no tasks: list at least one")
	case len(submission.Tasks) > maxTasks:
		c.addf("tasks", "has %d tasks, and the limit is %d: submit them in several parts", len(submission.Tasks), maxTasks)
	case c.atMost("groups", len(submission.Groups), maxTasks, "groups"):
		c.tasks(submission)
		c.groups(submission)
		c.dependencies(submission)
	}
	return c.err()
}

func (c *checker) tasks(submission *model.Submission) {
	missingPool := false
	for i := range submission.Tasks {
		path, task := itemPath("tasks", i), &submission.Tasks[i]
		setDefault(&task.Pool, submission.Pool)
		switch {
		case task.Pool != submission.Pool:
			c.passes(path+".pool", CheckName("pool", task.Pool))
		case task.Pool == "" && !missingPool:
			missingPool = true
			c.addf(path+".pool", "no pool is named: set pool on the task or for all tasks, or pass --pool")
		}
		c.task(path, task)
	}
}

func (c *checker) groups(submission *model.Submission) {
	firstMember := c.members(submission)
	seen := map[string]string{}
	for i := range submission.Groups {
		path, group := itemPath("groups", i), &submission.Groups[i]
		c.uniqueName(path, "group", group.Name, seen)
		if firstMember[group.Name] == nil && CheckName("group", group.Name) == nil {
			c.addf(path, "no task is in group %s: set group on its tasks, or remove it", quote(group.Name))
		}
		checkRange(c, path+".max_hosts", group.MaxHosts, 0, maxHosts)
		c.groupCommand(path+".setup", &group.Setup)
		c.groupCommand(path+".teardown", &group.Teardown)
	}
}

// members checks each task's group, and returns each group's first task, or nil for a group without one.
func (c *checker) members(submission *model.Submission) map[string]*model.TaskSpec {
	firstMember := map[string]*model.TaskSpec{}
	for _, group := range submission.Groups {
		firstMember[group.Name] = nil
	}
	for i := range submission.Tasks {
		path, task := itemPath("tasks", i), &submission.Tasks[i]
		switch first, known := firstMember[task.Group]; {
		case task.Group == "":
		case !known:
			c.addf(path+".group", "group %s is not listed under groups%s", quote(task.Group), suggestKey(c, task.Group, firstMember))
		case first == nil:
			firstMember[task.Group] = task
		case first.Pool != task.Pool:
			c.addf(path+".pool", "group %s has tasks in pools %s and %s: keep a group in one pool",
				quote(task.Group), quote(first.Pool), quote(task.Pool))
		}
	}
	return firstMember
}

func (c *checker) groupCommand(path string, command *model.Command) {
	dropEmptyList(command)
	if *command != nil {
		c.command(path, *command)
		c.atMost(path, commandBytes(*command), maxCommandBytes, "bytes")
	}
}

// suggestKey searches only for problems that will be shown, as there may be thousands of names.
func suggestKey[V any](c *checker, word string, known map[string]V) string {
	if len(c.problems) >= maxShown {
		return ""
	}
	return Suggest(word, slices.Sorted(maps.Keys(known)))
}
