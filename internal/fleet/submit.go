package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// maxDependents keeps a task's document, and the transaction that ends it, small enough.
const maxDependents = 20000

// Submit stores all of a submission's tasks, or none.
func (f *Fleet) Submit(ctx context.Context, caller Caller, sub *model.Submission) (model.Receipt, error) {
	if sub.User = cmp.Or(sub.User, caller.User); sub.User != caller.User && caller.Role != model.RoleAdmin {
		return model.Receipt{}, Refuse(Forbidden, "this token submits as %s; only an admin may submit for %s", caller.User, sub.User)
	}
	if err := spec.CheckSubmission(sub); err != nil {
		return model.Receipt{}, err
	}
	settings, err := f.Settings(ctx)
	if err != nil {
		return model.Receipt{}, err
	}
	s := submission{Submission: sub, settings: settings}
	s.within, s.earlier = spec.Dependencies(sub)
	if sub.IdempotencyKey != "" {
		content, err := json.Marshal(sub)
		if err != nil {
			return model.Receipt{}, errors.WithStack(err)
		}
		s.key, s.digest = digest(sub.User+"\x00"+sub.IdempotencyKey), digest(string(content))
	}
	reads := store.Reads{Tasks: slices.Concat(s.earlier...), Creates: len(sub.Tasks), Bytes: textBytes(sub.Tasks)}
	if s.key != "" {
		reads.Submissions = []string{s.key}
	}
	return writeFor(ctx, f, reads, s.store)
}

func textBytes(tasks []model.TaskSpec) (total int) {
	for i := range tasks {
		total += spec.ProcessBytes(tasks[i].Command, tasks[i].Env)
	}
	return total
}

type submission struct {
	*model.Submission
	within      [][]int
	earlier     [][]string
	key, digest string
	settings    *Settings
}

func (s *submission) store(c change, receipt *model.Receipt) error {
	if s.key != "" {
		if first := c.Submissions.Get(s.key); first != nil {
			if first.Digest != s.digest {
				return Refuse(Conflict, "idempotency key %q was used for different tasks, starting with %s: use a new key", s.IdempotencyKey, first.Tasks[0])
			}
			*receipt = model.Receipt{Tasks: first.Tasks, Repeated: true}
			return nil
		}
	}
	if limit, queued := s.settings.Share(s.User).MaxQueued, c.user(s.User).Queued; limit > 0 && len(s.Tasks) > limit {
		return Refuse(Invalid, "%d tasks are more than %s may ever have waiting (max_queued is %d): submit them in parts", len(s.Tasks), s.User, limit)
	} else if limit > 0 && queued+len(s.Tasks) > limit {
		return Refuse(OverLimit, "%s has %d tasks waiting, and %d more would pass their max_queued of %d: wait for some to start, or ask an admin to raise it",
			s.User, queued, len(s.Tasks), limit)
	}
	tasks, err := s.build(c)
	if err != nil {
		return err
	}
	if err := s.addGroups(c, tasks); err != nil {
		return err
	}
	doomed := s.link(c, tasks)
	for _, t := range tasks {
		receipt.Tasks = append(receipt.Tasks, t.ID)
		c.countSubmission(c.Pools.Get(t.Pool))
		if len(t.WaitingOn) > 0 {
			c.setTaskState(t, model.TaskBlocked, blockReason(t))
		} else {
			c.setTaskState(t, model.TaskQueued, "submitted by "+t.User)
		}
	}
	for i, parent := range doomed {
		if parent != nil && !tasks[i].State.Final() {
			c.finish(tasks[i], model.TaskSkipped, skipReason(parent))
		}
	}
	if s.key != "" {
		c.Submissions.Save(s.key, &store.Submission{Digest: s.digest, Tasks: receipt.Tasks, CreatedAt: c.Now})
	}
	return nil
}

// countSubmission writes the pool, which makes a new task conflict with the pool's removal.
func (c change) countSubmission(pool *store.Pool) {
	pool.Submitted++
	c.Pools.Save(pool.Name, pool)
}

// build makes the tasks, and checks what only the database can tell.
func (s *submission) build(c change) ([]*record.Task, error) {
	var problems spec.Problems
	tasks := make([]*record.Task, len(s.Tasks))
	for i, asked := range s.Tasks {
		refuse := func(field, format string, args ...any) {
			problems = append(problems, spec.Problem{Path: fmt.Sprintf("tasks[%d]%s", i, field), Message: fmt.Sprintf(format, args...)})
		}
		for _, id := range s.earlier[i] {
			if parent := c.Tasks.Get(id); parent == nil {
				refuse(".depends_on", "there is no task %s", id)
			} else if len(parent.Dependents) >= maxDependents {
				refuse(".depends_on", "task %s already has the most dependents allowed, %d", id, maxDependents)
			}
		}
		pool := c.Pools.Get(asked.Pool)
		switch {
		case pool == nil:
			refuse(".pool", "there is no pool %q%s", asked.Pool, cmp.Or(spec.Suggest(asked.Pool, slices.Sorted(maps.Keys(s.settings.Pools))), ": muster pools lists them"))
		case pool.Deleting:
			refuse(".pool", "pool %s is being deleted, and takes no new tasks", pool.Name)
		default:
			tasks[i] = newTask(c, asked, s.User, &pool.Settings)
			if why := c.neverFits(tasks[i], &pool.Settings); why != "" {
				refuse("", "%s", why)
			} else if user := (scheduler.User{MaxSlots: s.settings.Share(s.User).MaxSlots}); !user.HasRoomFor(tasks[i].Slots) {
				refuse("", "it takes %g slots, and the max_slots of %s is %g: ask for less", tasks[i].Slots, s.User, user.MaxSlots)
			}
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return tasks, nil
}

func newTask(c change, asked model.TaskSpec, user string, pool *model.Pool) *record.Task {
	request := scheduler.WithDefaults(asked.Resources, pool.Slot)
	return &record.Task{
		ID: ids.Task.New(), Name: asked.Name, Command: asked.Command, Env: asked.Env, Timeout: asked.Timeout, Retries: *asked.Retries, Plugins: sectionsFor(asked.Plugins, pool), SubmittedAt: c.Now,
		Shape: record.Shape{Pool: pool.Name, User: user, Resources: request, Slots: request.Slots(pool.Slot), Selector: asked.Selector, Priority: asked.Priority, Boot: asked.Boot, Pin: asked.Pin},
	}
}

// neverFits says why no host that the pool could launch would do. A physical machine that does may still enrol.
func (c change) neverFits(t *record.Task, pool *model.Pool) string {
	if pool.Physical() && t.Boot != nil && t.Boot.Kernel == "" && scheduler.KernelFor(pool, nil) == scheduler.NoKernel {
		return fmt.Sprintf("its boot section names no kernel, and pool %s has none: give it one", pool.Name)
	}
	if pool.Physical() {
		return ""
	}
	if t.Boot != nil {
		return fmt.Sprintf("it has a boot section, and the hosts of pool %s do not boot from the network: use a static pool", pool.Name)
	}
	if !pool.Labels.Match(t.Selector) {
		return fmt.Sprintf("it selects %s, and the hosts of pool %s have %s", t.Selector, pool.Name, cmp.Or(pool.Labels.String(), "no labels"))
	}
	sizes := make([]string, len(pool.Sizes))
	for i, size := range pool.Sizes {
		if size.Holds(t.Resources) && (!t.Pin.Pinned() || scheduler.SizeHolds(&size, c.layout(pool.Name, &size), t.Pin, t.Resources)) {
			return ""
		}
		sizes[i] = fmt.Sprintf("%s has %s", size.Name, size.Resources)
	}
	needs := t.Resources.String()
	if t.Pin.Pinned() {
		needs += " of real zones and cores, for pin " + string(t.Pin)
	}
	return fmt.Sprintf("it needs %s, which fits no size of pool %s (%s): ask for less, or add a size", needs, pool.Name, strings.Join(sizes, "; "))
}

func (s *submission) addGroups(c change, tasks []*record.Task) error {
	groups := make(map[string]*store.Group, len(s.Groups))
	for _, asked := range s.Groups {
		g := &store.Group{ID: ids.Group.New(), Spec: asked}
		groups[asked.Name] = g
		c.Groups.Save(g.ID, g)
	}
	inOrder := map[string][]*record.Task{}
	for i, t := range tasks {
		if g := groups[s.Tasks[i].Group]; g != nil {
			t.Group = g.ID
			g.Unfinished++
			if g.SingleHost() {
				g.Members, inOrder[g.Spec.Name] = append(g.Members, t.ID), append(inOrder[g.Spec.Name], t)
			}
		}
	}
	for i, asked := range s.Groups {
		if members := inOrder[asked.Name]; len(members) > 0 {
			if why := c.unify(members, &c.Pools.Get(members[0].Pool).Settings); why != "" {
				return spec.Problems{{Path: fmt.Sprintf("groups[%d]", i), Message: "its members share one host, and " + why}}
			}
		}
	}
	return nil
}

// unify has each member of a single-host group ask for what any of them needs. Otherwise the first could take a
// host that a later one cannot use.
func (c change) unify(members []*record.Task, pool *model.Pool) (whyNot string) {
	need, selector := model.Resources{Devices: map[string]int{}}, model.Labels{}
	for _, t := range members {
		need.CPUs, need.Memory = max(need.CPUs, t.Resources.CPUs), max(need.Memory, t.Resources.Memory)
		for kind, n := range t.Resources.Devices {
			need.Devices[kind] = max(need.Devices[kind], n)
		}
		maps.Copy(selector, t.Selector)
	}
	for _, t := range members {
		if !selector.Match(t.Selector) {
			return "their selectors contradict each other"
		}
		t.Resources, t.Slots, t.Selector = need, need.Slots(pool.Slot), selector
	}
	return c.neverFits(members[0], pool)
}

// link joins tasks to their dependencies. It returns, for each task, one that has already ended without success.
// An unfinished parent is written, so that it cannot end unaware of a new dependent.
func (s *submission) link(c change, tasks []*record.Task) []*record.Task {
	doomed := make([]*record.Task, len(tasks))
	for i, t := range tasks {
		for _, j := range s.within[i] {
			t.DependsOn, t.WaitingOn = append(t.DependsOn, tasks[j].ID), append(t.WaitingOn, tasks[j].ID)
			tasks[j].Dependents = append(tasks[j].Dependents, t.ID)
		}
		for _, id := range s.earlier[i] {
			t.DependsOn = append(t.DependsOn, id)
			parent := c.Tasks.Get(id)
			if parent.State == model.TaskSucceeded {
				continue
			}
			t.WaitingOn = append(t.WaitingOn, id)
			if parent.State.Final() {
				doomed[i] = parent
				continue
			}
			parent.Dependents = append(parent.Dependents, t.ID)
			c.Tasks.Save(id, parent)
		}
	}
	return doomed
}
