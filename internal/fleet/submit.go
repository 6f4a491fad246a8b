package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// Tasks takes users' requests about tasks.
type Tasks struct{ *shared }

// maxDependents keeps a task's document, and the transaction that ends it, small enough.
const maxDependents = 20000

// Submit stores all of a submission's tasks, or none. The submission must name its user.
func (f *Tasks) Submit(ctx context.Context, sub *model.Submission) (model.Receipt, error) {
	if err := spec.CheckSubmission(sub); err != nil {
		return model.Receipt{}, err
	}
	settings, err := f.Settings.Get(ctx)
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
		s.key, s.digest = store.Hash(sub.User+"\x00"+sub.IdempotencyKey), store.Hash(string(content))
	}
	reads := store.Reads{Tasks: slices.Concat(s.earlier...), Creates: len(sub.Tasks), Bytes: textBytes(sub.Tasks)}
	if s.key != "" {
		reads.Submissions = []string{s.key}
	}
	return WriteFor(ctx, f.Writer, reads, s.store)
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

func (s *submission) store(tx Tx, receipt *model.Receipt) error {
	if s.key != "" {
		if first := tx.Submissions.Get(s.key); first != nil {
			if first.Digest != s.digest {
				return Refuse(Conflict, "idempotency key %q was used for different tasks, starting with %s: use a new key", s.IdempotencyKey, first.Tasks[0])
			}
			*receipt = model.Receipt{Tasks: first.Tasks, Repeated: true}
			return nil
		}
	}
	if limit, queued := s.settings.Share(s.User).MaxQueued, tx.user(s.User).Queued; limit > 0 && len(s.Tasks) > limit {
		return Refuse(Invalid, "%d tasks are more than %s may ever have waiting (max_queued is %d): submit them in parts", len(s.Tasks), s.User, limit)
	} else if limit > 0 && queued+len(s.Tasks) > limit {
		return Refuse(OverLimit, "%s has %d tasks waiting, and %d more would pass their max_queued of %d: wait for some to start, or ask an admin to raise it",
			s.User, queued, len(s.Tasks), limit)
	}
	tasks, err := s.build(tx)
	if err != nil {
		return err
	}
	if err := s.addGroups(tx, tasks); err != nil {
		return err
	}
	doomed := s.link(tx, tasks)
	for _, t := range tasks {
		receipt.Tasks = append(receipt.Tasks, t.ID)
		tx.CountSubmission(tx.Pools.Get(t.Pool))
		if len(t.WaitingOn) > 0 {
			tx.SetTaskState(t, model.TaskBlocked, blockReason(t))
		} else {
			tx.SetTaskState(t, model.TaskQueued, "submitted by "+t.User)
		}
	}
	for i, parent := range doomed {
		if parent != nil && !tasks[i].State.Final() {
			tx.finish(tasks[i], model.TaskSkipped, skipReason(parent))
		}
	}
	if s.key != "" {
		tx.Submissions.Save(s.key, &store.Submission{Digest: s.digest, Tasks: receipt.Tasks, CreatedAt: tx.Now})
	}
	return nil
}

// build makes the tasks, and checks what only the database can tell.
func (s *submission) build(tx Tx) ([]*record.Task, error) {
	var problems spec.Problems
	tasks := make([]*record.Task, len(s.Tasks))
	for i, asked := range s.Tasks {
		refuse := func(field, format string, args ...any) {
			problems = append(problems, spec.Problem{Path: fmt.Sprintf("tasks[%d]%s", i, field), Message: fmt.Sprintf(format, args...)})
		}
		for _, id := range s.earlier[i] {
			if parent := tx.Tasks.Get(id); parent == nil {
				refuse(".depends_on", "there is no task %s", id)
			} else if len(parent.Dependents) >= maxDependents {
				refuse(".depends_on", "task %s already has the most dependents allowed, %d", id, maxDependents)
			}
		}
		pool := tx.Pools.Get(asked.Pool)
		switch {
		case pool == nil:
			refuse(".pool", "there is no pool %q%s", asked.Pool, cmp.Or(spec.Suggest(asked.Pool, slices.Sorted(maps.Keys(s.settings.Pools))), ": muster pools lists them"))
		case pool.Deleting:
			refuse(".pool", "pool %s is being deleted, and takes no new tasks", pool.Name)
		default:
			tasks[i] = tx.NewTask(asked, s.User, &pool.Settings)
			if why := tx.NeverFits(tasks[i], &pool.Settings); why != "" {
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
