package dispatch_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/fleet/dispatch"
	"github.com/musterfleet/muster/internal/fleet/fleettest"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// busyHost returns a host of one slot and its task, once pool a's next round will be inline.
func (l lab) busyHost(waiting int) (host string, tasks []string) {
	l.run()
	host, tasks = l.enrol("box", 1, "a"), l.submit("a", "ada", 1+waiting, 0)
	l.awaitWork(host, 1)
	l.awaitInline()
	return host, tasks
}

func (l lab) awaitInline() {
	require.Eventually(l.t, func() bool { return dispatch.AwaitsInlineRound(l.t.Context(), l.Dispatcher, "a") }, patience, often)
}

// commits returns what gives, for each commit from now on that changes stored tasks, their ids.
func (l lab) commits() func() [][]string {
	var mutex sync.Mutex
	var all [][]string
	l.DB.Feeds.Changes.Subscribe(func(change store.Change) {
		mutex.Lock()
		defer mutex.Unlock()
		if len(change.Tasks) > 0 {
			all = append(all, change.Tasks)
		}
	})
	return func() [][]string {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(all)
	}
}

func TestAResultAndTheNextAssignmentShareACommit(t *testing.T) {
	l := newLab(t)
	host, tasks := l.busyHost(1)
	commits := l.commits()
	l.finish(host, tasks[0])
	assert.Equal(t, [][]string{tasks}, commits())

	l.awaitInline()
	l.finish(host, tasks[1])
	l.awaitInline()
	next := l.submit("a", "ada", 1, 0)
	assert.Equal(t, model.TaskAssigned, must(l.DB.Tasks.Get(t.Context(), next[0])).State)
	assert.Len(t, commits(), 2, "a task that fits at once is stored only once")
	assert.Empty(t, fleettest.Audit(t, l.DB).Breaches)
}

func TestAnInlineRoundSeesWhoseTurnItIsAfterTheResult(t *testing.T) {
	l := newLab(t, model.Share{Name: "ada", Weight: 2})
	host, tasks := l.busyHost(1)
	l.submit("a", "bo", 1, 0)
	l.awaitInline()
	l.finish(host, tasks[0])
	assert.Equal(t, tasks[1:], l.awaitWork(host, 1), "while ada's slot still counted, it was bo's turn")
}

func TestADamagedTaskInAnInlineRoundFailsNoWrite(t *testing.T) {
	l := newLab(t)
	host, tasks := l.busyHost(2)
	l.damage(tasks[1], "command")
	assert.True(t, l.finish(host, tasks[0])[0].Done)
	assert.Equal(t, tasks[2:], l.awaitWork(host, 1))
}

func TestAnInlineRoundIsForgottenIfItsTransactionFails(t *testing.T) {
	l := newLab(t)
	host, tasks := l.busyHost(2)
	err := l.Write(t.Context(), store.Reads{}, func(tx fleet.Tx) error {
		tx.Cancel(tx.Tasks.Get(tasks[1]), "never stored")
		tx.Tokens.Save("k-1", &store.Token{Hash: "twice"})
		tx.Tokens.Save("k-2", &store.Token{Hash: "twice"})
		return nil
	})
	require.True(t, store.IsBadRecord(err), "%v", err)
	l.finish(host, tasks[0])
	assert.Equal(t, tasks[1:2], l.awaitWork(host, 1))
}

func TestALaneKeepsItsTurnWhenAllThatWasReadOfItIsCancelled(t *testing.T) {
	l := newLab(t)
	host, tasks := l.busyHost(0)
	urgent := l.submit("a", "ada", 700, 5)
	l.submit("a", "ada", 1, 0)
	l.awaitInline()
	require.NoError(t, l.Write(t.Context(), store.Reads{Tasks: urgent}, func(tx fleet.Tx) error {
		for _, id := range urgent[:600] {
			tx.Cancel(tx.Tasks.Get(id), "not wanted")
		}
		tx.EndAttempt(tx.Tasks.Get(tasks[0]), fleet.Ending{Outcome: model.OutcomeExited, ExitCode: new(0), At: tx.Now})
		return nil
	}))
	assert.Equal(t, urgent[600:601], l.awaitWork(host, 1))
}

func TestAnInlineRoundReadsPastWhatItsTransactionTookFromALane(t *testing.T) {
	l := newLab(t)
	host, running, waiting := l.enrol("box", 10, "a"), l.submit("a", "ada", 10, 0), l.submit("a", "ada", 80, 0)
	l.run() // which reads only the front of the lane
	l.awaitWork(host, 10)
	l.awaitInline()
	commits := l.commits()
	require.NoError(t, l.Write(t.Context(), store.Reads{Tasks: waiting}, func(tx fleet.Tx) error {
		for _, id := range waiting[4:70] {
			tx.Cancel(tx.Tasks.Get(id), "not wanted")
		}
		for _, id := range running {
			tx.EndAttempt(tx.Tasks.Get(id), fleet.Ending{Outcome: model.OutcomeExited, ExitCode: new(0), At: tx.Now})
		}
		return nil
	}))
	assert.Equal(t, slices.Concat(waiting[:4], waiting[70:76]), l.awaitWork(host, 10))
	assert.Len(t, commits(), 1)
}
