package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

const (
	namedDependencies = 5
	dependenciesRead  = 200
	maxChainLength    = 100
	bootsCompared     = 20
)

// Why explains the task or host with this id, or else the pool or physical machine with this name.
func (f *Fleet) Why(ctx context.Context, id string) (model.Explanation, error) {
	kind, id, err := f.Identify(ctx, id)
	if err != nil {
		return model.Explanation{}, err
	}
	switch kind {
	case model.SubjectTask:
		t, err := f.StoredTask(ctx, id)
		if err != nil {
			return model.Explanation{}, err
		}
		return f.whyTask(ctx, t)
	case model.SubjectHost:
		return f.whyHost(ctx, id)
	}
	q, err := f.inquire(ctx, id)
	if err != nil {
		return model.Explanation{}, err
	}
	return model.Explanation{Kind: kind, ID: id, Reasons: scheduler.WhyPool(q)}, nil
}

// Identify says what an id or name stands for, and returns its id.
func (f *Fleet) Identify(ctx context.Context, name string) (model.Subject, string, error) {
	if _, err := f.store.Pool(ctx, name); !errors.Is(err, store.ErrNotFound) {
		return model.SubjectPool, name, err
	}
	if _, err := f.store.Task(ctx, name); !errors.Is(err, store.ErrNotFound) {
		return model.SubjectTask, name, err
	}
	h, err := f.Host(ctx, name)
	if isNotFound(err) {
		err = Refuse(NotFound, "there is no task, host or pool %q: muster tasks, hosts and pools list them", name)
	}
	return model.SubjectHost, h.ID, err
}

func (f *Fleet) inquire(ctx context.Context, pool string) (*scheduler.Inquiry, error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return nil, err
	}
	s, err := f.Snapshot(ctx, pool)
	if err != nil {
		return nil, err
	}
	scheduler.Observe(&s.Snapshot)
	q := &scheduler.Inquiry{Snapshot: s.Snapshot, Paused: s.Paused, Scheduled: s.Pool.MinHosts > settings.Pool(pool).MinHosts, Limited: map[string]int{}}
	for i := range s.Waiting {
		q.Limited[s.Waiting[i].User]++
	}
	for i := range s.Queue {
		q.Limited[s.Queue[i].User]--
	}
	maps.DeleteFunc(q.Limited, func(_ string, held int) bool { return held == 0 })
	for job, schedule := range settings.Jobs {
		if schedule.Disabled {
			q.Off = append(q.Off, job)
		}
	}
	if q.Users, err = f.users(ctx, settings, s.Waiting); err != nil {
		return nil, err
	}
	if q.RunTimes == nil {
		if err := f.loadRunTimes(ctx, &q.Snapshot); err != nil {
			return nil, err
		}
	}
	q.Boots, err = f.store.BootTimes(ctx, pool, bootsCompared)
	return q, err
}

func (f *Fleet) whyHost(ctx context.Context, id string) (model.Explanation, error) {
	h, err := f.Host(ctx, id)
	if err != nil {
		return model.Explanation{}, err
	}
	// Its pool may be gone.
	q := &scheduler.Inquiry{Snapshot: scheduler.Snapshot{Now: time.Now()}}
	if h.State != model.HostTerminated {
		if q, err = f.inquire(ctx, h.Pool); err != nil {
			return model.Explanation{}, err
		}
	}
	for _, later := range q.Hosts {
		if later.ID == id {
			later.LastSeen = h.LastSeen
			h = later
		}
	}
	return model.Explanation{Kind: model.SubjectHost, ID: id, Name: h.Name, State: string(h.State), Reasons: scheduler.WhyHost(q, &h)}, nil
}

func (f *Fleet) whyTask(ctx context.Context, t *record.Task) (e model.Explanation, err error) {
	e = model.Explanation{Kind: model.SubjectTask, ID: t.ID, Name: t.Name, State: string(t.State)}
	switch {
	case t.State == model.TaskBlocked:
		e.Reasons, err = f.whyBlocked(ctx, t)
	case t.State == model.TaskQueued:
		e.Reasons, err = f.whyQueued(ctx, t)
	case t.State.OnHost():
		e.Reasons, err = f.whyOnHost(ctx, t)
	default:
		e.Reasons = scheduler.WhyEnded(t)
	}
	return e, err
}

// whyBlocked also follows the dependencies to the head of a chain, where the real cause is.
func (f *Fleet) whyBlocked(ctx context.Context, t *record.Task) ([]model.Reason, error) {
	waitingOn, err := f.leastAdvanced(ctx, t.WaitingOn)
	if err != nil {
		return nil, err
	}
	reasons := scheduler.WhyBlocked(t, waitingOn[:min(len(waitingOn), namedDependencies)])
	for steps := 0; err == nil && len(waitingOn) > 0 && steps < maxChainLength; steps++ {
		head := &waitingOn[0]
		if head.State == model.TaskBlocked {
			waitingOn, err = f.leastAdvanced(ctx, head.WaitingOn)
			continue
		}
		upstream, err := f.whyTask(ctx, head)
		if err != nil {
			return nil, err
		}
		return append(reasons, scheduler.WhyUpstream(upstream)), nil
	}
	return reasons, err
}

// leastAdvanced returns the tasks with those that have not started first.
func (f *Fleet) leastAdvanced(ctx context.Context, ids []string) ([]record.Task, error) {
	tasks, err := f.store.Tasks(ctx, ids[:min(len(ids), dependenciesRead)])
	order := spec.TaskStates()
	slices.SortStableFunc(tasks, func(a, b record.Task) int { return slices.Index(order, a.State) - slices.Index(order, b.State) })
	return tasks, err
}

func (f *Fleet) whyQueued(ctx context.Context, t *record.Task) ([]model.Reason, error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return nil, err
	}
	q, err := f.inquire(ctx, t.Pool)
	if err != nil {
		return nil, err
	}
	task := settings.view(t)
	var overflow *scheduler.Inquiry
	if task.Overflow != "" {
		if overflow, err = f.inquire(ctx, task.Overflow); err != nil {
			return nil, err
		}
	}
	return scheduler.WhyQueued(q, overflow, t, &task), nil
}

func (f *Fleet) whyOnHost(ctx context.Context, t *record.Task) ([]model.Reason, error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return nil, err
	}
	h, err := f.Host(ctx, t.Host)
	if err != nil {
		return nil, err
	}
	runs, err := f.store.RunTimes(ctx, t.Pool, []string{t.Name})
	return scheduler.WhyOnHost(time.Now(), t, &h, settings.Pool(h.Pool), runs[t.Name]), err
}
