package fleet

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Tasks takes users' requests about tasks.
type Tasks struct{ *shared }

// EdgesListed is how many dependencies, and how many dependents, a task shows in a list.
const EdgesListed = 1000

// Submit stores all of a submission's tasks, or none. The submission must name its user.
func (f *Tasks) Submit(ctx context.Context, sub *model.Submission) (model.Receipt, error) {
	if err := spec.CheckSubmission(sub); err != nil {
		return model.Receipt{}, err
	}
	settings, err := f.Settings.Get(ctx)
	if err != nil {
		return model.Receipt{}, err
	}
	s := &submission{Submission: sub, settings: settings}
	s.within, s.earlier = spec.Dependencies(sub)
	if sub.IdempotencyKey != "" {
		content, err := json.Marshal(sub)
		if err != nil {
			return model.Receipt{}, errors.WithStack(err)
		}
		s.key, s.digest = store.Hash(sub.User+"\x00"+sub.IdempotencyKey), store.Hash(string(content))
	}
	records, bytes := s.size()
	if records > chunkRecords || bytes > chunkBytes {
		return f.submitInChunks(ctx, s)
	}
	reads := store.Reads{Tasks: slices.Concat(s.earlier...), Submissions: s.keys(), Creates: records, Bytes: bytes}
	return WriteFor(ctx, f.Writer, reads, s.store)
}

type submission struct {
	*model.Submission
	within      [][]int
	earlier     [][]string
	key, digest string
	settings    *Settings
}

func (s *submission) keys() []string {
	if s.key == "" {
		return nil
	}
	return []string{s.key}
}

// size counts at least as much as split does.
func (s *submission) size() (records, bytes int) {
	for i := range s.Groups {
		records, bytes = records+1, bytes+groupBytes(&s.Groups[i])
	}
	for i := range s.Tasks {
		records += 1 + recordsPerEdge*(len(s.within[i])+len(s.earlier[i]))
		bytes += taskBytes(s.Tasks[i].Command, s.Tasks[i].Env, s.Tasks[i].Plugins)
	}
	return records, bytes
}

// store is for a submission that fits one transaction.
func (s *submission) store(tx Tx, receipt *model.Receipt) error {
	first, err := s.admit(tx)
	if first != nil {
		*receipt = model.Receipt{Tasks: first.Tasks, Repeated: true}
	}
	if first != nil || err != nil {
		return store.Unchanged(err)
	}
	parents := map[string]model.TaskState{}
	for _, id := range slices.Concat(s.earlier...) {
		if parent := tx.Tasks.Get(id); parent != nil {
			parents[id] = parent.State
		}
	}
	p, err := s.plan(tx, parents)
	if err != nil {
		return store.Unchanged(err)
	}
	s.accept(tx, p, "")
	tx.applyChunk(&p.Chunk)
	receipt.Tasks = p.ids
	return nil
}

// admit returns the earlier submission that this one repeats, or else checks the user's limit. It changes nothing.
func (s *submission) admit(tx Tx) (*store.Submission, error) {
	if s.key != "" {
		if first := tx.Submissions.Get(s.key); first != nil && first.Digest != s.digest {
			return nil, Refuse(Conflict, "idempotency key %q was used for different tasks, starting with %s: use a new key", s.IdempotencyKey, first.Tasks[0])
		} else if first != nil {
			return first, nil
		}
	}
	if limit, queued := s.settings.Share(s.User).MaxQueued, tx.user(s.User).Queued; limit > 0 && len(s.Tasks) > limit {
		return nil, Refuse(Invalid, "%d tasks are more than %s may ever have waiting (max_queued is %d): submit them in parts", len(s.Tasks), s.User, limit)
	} else if limit > 0 && queued+len(s.Tasks) > limit {
		return nil, Refuse(OverLimit, "%s has %d tasks waiting, and %d more would pass their max_queued of %d: wait for some to start, or ask an admin to raise it",
			s.User, queued, len(s.Tasks), limit)
	}
	return nil, nil
}

// accept takes the idempotency key, and counts the tasks in their pools.
func (s *submission) accept(tx Tx, p *plan, staged string) {
	for name, count := range p.perPool {
		tx.CountSubmissions(tx.Pools.Get(name), count)
	}
	if s.key != "" {
		tx.Submissions.Save(s.key, &store.Submission{Digest: s.digest, Tasks: p.ids, Staged: staged, CreatedAt: tx.Now})
	}
}
