package ci

import (
	"fmt"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
)

// forget drops what is known of an account that the settings no longer name.
func (d *driver) forget(tx fleet.Tx, cleanups *fleet.Cleanups) error {
	records := tx.CI(d.name)
	for _, id := range records.RegisteredRunnerIDs() {
		if d.liveRegistration(tx, id) {
			return spec.Problems{{Path: d.path, Message: fmt.Sprintf("runner %s is registered under the present organisation, repository and address: "+
				"apply those with no runners and wait for its task to end, or cancel it", id)}}
		}
	}
	// Jobs go first, or they would get new runners in the meantime.
	cleanups.Add(records.OpenJobKeys(), d.readJob, func(tx fleet.Tx, key string) { tx.CI(d.name).Jobs.Delete(key) })
	cleanups.Add(records.RunnerIDs(), fleet.ReadTask, d.dropRunner)
	state := records.ChangeState()
	*state = record.CIState{Epoch: state.Epoch + 1}
	return nil
}

func (d *driver) liveRegistration(tx fleet.Tx, id string) bool {
	r, t := tx.CI(d.name).Runners.Get(id), tx.Tasks.Get(id)
	return r != nil && r.Registration != 0 && t != nil && !t.State.Final()
}

// dropRunner spares one that has been registered since forget looked, which then refuses the settings.
func (d *driver) dropRunner(tx fleet.Tx, id string) {
	if d.liveRegistration(tx, id) {
		return
	}
	if t := tx.Tasks.Get(id); t != nil && !t.State.Final() {
		tx.Cancel(t, "the "+d.path+" section has changed")
	}
	tx.CI(d.name).Runners.Delete(id)
}

func (d *driver) readJob(reads *store.Reads, key string) {
	reads.CIJobs = map[string][]string{d.name: append(reads.CIJobs[d.name], key)}
}
