package ci

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Origins returns the registered systems as the fleet's sources of tasks.
func Origins() map[string]fleet.Origin {
	origins := map[string]fleet.Origin{}
	for name, d := range drivers {
		origins[name] = d
	}
	return origins
}

func (d *driver) Verify(config *model.Config) error { return d.verify(config) }

func (d *driver) Apply(tx fleet.Tx, config *model.Config, cleanups *fleet.Cleanups) ([]model.Change, error) {
	settings := tx.Settings()
	old := settings.CI[d.name]
	section, changes, err := d.section(config, old)
	before, beforeErr := d.describe(old)
	after, afterErr := d.describe(section)
	if err := cmp.Or(err, beforeErr, afterErr); err != nil {
		return nil, err
	}
	if old != nil && after.Account != before.Account {
		if err := d.forget(tx, cleanups); err != nil {
			return nil, err
		}
	}
	if delete(settings.CI, d.name); section != nil {
		if settings.CI == nil {
			settings.CI = map[string]store.Section{}
		}
		if settings.CI[d.name] = section; len(changes) > 0 {
			tx.TriggerJob(MatchJob(d.name), "")
			tx.TriggerJob(SyncJob(d.name), "")
		}
	}
	return changes, d.checkKinds(tx, after.Kinds)
}

// checkKinds refuses settings under which a kind of runner could never start.
func (d *driver) checkKinds(tx fleet.Tx, kinds []model.RunnerKind) error {
	for i := range kinds {
		kind, path := &kinds[i], spec.ItemPath(d.path+".runners", i)
		pool := tx.Pools.Get(kind.Pool)
		if pool == nil || pool.Deleting {
			return spec.Problems{{Path: path + ".pool", Message: fmt.Sprintf("there is no pool %q: name one, or add it", kind.Pool)}}
		}
		if why := tx.NeverFits(d.newTask(tx, kind, &pool.Settings), &pool.Settings); why != "" {
			return spec.Problems{{Path: path, Message: why}}
		}
	}
	return nil
}

// newTask has no retries, because a registration is good for one start. A job that is still queued gets another runner.
func (d *driver) newTask(tx fleet.Tx, kind *model.RunnerKind, pool *model.Pool) *record.Task {
	asked := model.TaskSpec{Command: kind.Command, Resources: kind.Resources, Selector: kind.Selector, Pin: kind.Pin, Priority: kind.Priority, Retries: new(0)}
	if len(asked.Command) == 0 {
		asked.Command = d.defaultCommand
	}
	return tx.NewTask(asked, "", pool)
}

func (d *driver) CheckUnused(settings *fleet.Settings, pool string) error {
	described, err := d.describe(settings.CI[d.name])
	if slices.ContainsFunc(described.Kinds, func(kind model.RunnerKind) bool { return kind.Pool == pool }) {
		return fleet.Refuse(fleet.Conflict, "%s.runners has an entry for pool %s: change that first", d.path, pool)
	}
	return err
}

func (d *driver) TaskChanged(tx fleet.Tx, t *record.Task) {
	t.Env = nil // its registration's secret is kept only until its host has it
	if t.State == model.TaskAssigned {
		t.Gates = append(t.Gates, record.GateRegistration)
		tx.TriggerJob(RegisterJob(d.name), "")
	} else if t.State.Final() {
		tx.TriggerJob(MatchJob(d.name), "")
	}
}

func (d *driver) Resumed(tx fleet.Tx) { tx.TriggerJob(MatchJob(d.name), "") }

func (d *driver) Explain(t *record.Task) []model.Reason {
	switch job := t.Origin; {
	case job.Taken:
		return []model.Reason{{Text: fmt.Sprintf("it is the runner of %s's job %d of %s", d.title, job.JobID, job.Repository)}}
	case t.State == model.TaskRunning:
		return []model.Reason{{
			Text:    fmt.Sprintf("it is a runner, and %s is not known to have given it a job", d.title),
			Setting: d.unusedSetting, Advice: fmt.Sprintf(d.unusedAdvice, job.Repository),
		}}
	}
	return nil
}
