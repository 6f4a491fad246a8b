package fleet

import (
	"context"
	"slices"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// A report with more output than this stores it before its transaction, for which every other write waits. Less is not
// worth a commit of its own.
const maxOutputInTransaction = 32 << 10

// span is a range of offsets in an attempt's output.
type span struct{ from, to int64 }

// newOutput returns the part of an entry's output that the attempt lacks and may keep, and false if there is a gap
// before the entry.
func newOutput(attempt *model.Attempt, p *protocol.Progress, pool *model.Pool) (_ span, whole bool) {
	stored, limit := attempt.OutputSize, int64(pool.MaxOutput)
	if p.Offset < 0 || p.Offset > stored && stored < limit {
		return span{}, false
	}
	if kept := min(p.Offset+int64(len(p.Output)), limit); kept > stored {
		return span{stored, kept}, true
	}
	return span{}, true
}

func (s span) of(p *protocol.Progress) store.OutputPiece {
	return store.OutputPiece{Task: p.Task, Attempt: p.Attempt, Offset: s.from, Data: p.Output[s.from-p.Offset : s.to-p.Offset]}
}

// storeOutputAhead does no harm if the transaction then fails: the agent sends the same bytes again.
func (f *Agents) storeOutputAhead(ctx context.Context, host string, settings *Settings, entries []protocol.Progress) (map[protocol.Ref]span, error) {
	var ids []string
	total := 0
	for i := range entries {
		if size := len(entries[i].Output); size > 0 {
			ids, total = append(ids, entries[i].Task), total+size
		}
	}
	if total <= maxOutputInTransaction {
		return nil, nil
	}
	tasks, err := f.db.Tasks.GetAll(ctx, ids)
	if err != nil {
		return nil, err
	}
	var pieces []store.OutputPiece
	stored := map[protocol.Ref]span{}
	for i := range entries {
		p := &entries[i]
		at := slices.IndexFunc(tasks, func(t record.Task) bool { return t.ID == p.Task })
		if at < 0 || !isCurrent(&tasks[at], host, p.Attempt) {
			continue
		}
		if lacking, _ := newOutput(tasks[at].Current(), p, settings.Pool(tasks[at].Pool)); lacking != (span{}) {
			pieces, stored[p.Ref] = append(pieces, lacking.of(p)), lacking
		}
	}
	return stored, f.db.Tasks.StoreOutput(ctx, pieces)
}

// output stores what is new. It returns where the agent should go on, and false if there was a gap.
func (r *reporter) output(t *record.Task, p protocol.Progress) (next int64, whole bool) {
	attempt := t.Current()
	lacking, whole := newOutput(attempt, &p, r.settings.Pool(t.Pool))
	if !whole {
		return attempt.OutputSize, false
	}
	if lacking != (span{}) {
		if ahead := r.storedAhead[p.Ref]; ahead.from > lacking.from || ahead.to < lacking.to {
			r.AppendOutput(lacking.of(&p))
		}
		attempt.OutputSize = lacking.to
		r.Tasks.Save(t.ID, t)
	}
	return max(p.Offset+int64(len(p.Output)), attempt.OutputSize), true
}
