package queue

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/mongodb/amboy"
	amboyjob "github.com/mongodb/amboy/job"
	"github.com/mongodb/amboy/management"
	amboyqueue "github.com/mongodb/amboy/queue"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/mongo"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/mongotest"
)

// These tests show what Amboy does without a workaround. If one fails after an upgrade, its workaround can go.

// plainJob overrides nothing of Amboy's. It runs the function that plainRuns holds under its id, if any.
type plainJob struct {
	amboyjob.Base `bson:"base"`
}

var plainRuns sync.Map

func blankPlainJob() *plainJob {
	j := &plainJob{}
	j.JobType = amboy.JobType{Name: "plain"}
	return j
}

func newPlainJob(run func(context.Context)) *plainJob {
	j := blankPlainJob()
	j.SetID(store.NewIDs(clockwork.NewRealClock()).New(store.JobID))
	if run != nil {
		plainRuns.Store(j.ID(), run)
	}
	return j
}

func (j *plainJob) Run(ctx context.Context) {
	stored, _ := plainRuns.LoadAndDelete(j.ID())
	if run, ok := stored.(func(context.Context)); ok {
		run(ctx)
	}
}

func openPlain(t testing.TB, opts amboyqueue.MongoDBQueueOptions) amboy.RetryableQueue {
	t.Helper()
	addJobType("plain", blankPlainJob)
	q, err := amboyqueue.NewMongoDBQueue(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { q.Close(context.Background()) })
	return q
}

func plainQueue(t testing.TB, db *mongo.Database) amboy.RetryableQueue {
	t.Helper()
	return openPlain(t, amboyOptions(db, Control, lasting()))
}

func stored(t testing.TB, q amboy.Queue, id string) amboy.Job {
	t.Helper()
	j, found := q.Get(t.Context(), id)
	require.True(t, found)
	return j
}

func putAndLock(t testing.TB, q amboy.Queue, j amboy.Job) {
	t.Helper()
	require.NoError(t, q.Put(t.Context(), j))
	require.NoError(t, amboyqueue.NewDispatcher(q).Dispatch(t.Context(), j))
}

func TestPlainAmboyQueuesEveryEventDuringARunOrNone(t *testing.T) {
	t.Parallel()
	const events = 100
	for scopeOnEnqueue, want := range map[bool]int{false: events, true: 0} {
		q := plainQueue(t, connect(t, mongotest.URI(t)))
		event := func() amboy.Job {
			j := newPlainJob(nil)
			j.SetScopes([]string{"a"})
			j.SetEnqueueAllScopes(scopeOnEnqueue)
			return j
		}
		putAndLock(t, q, event())
		for range events {
			err := q.Put(t.Context(), event())
			require.True(t, err == nil || amboy.IsDuplicateJobScopeError(err), err)
		}
		assert.Equal(t, want, q.Stats(t.Context()).Pending)
	}
}

func TestPlainAmboyDropsARetryIfTheNextJobHasTheScope(t *testing.T) {
	t.Parallel()
	q := plainQueue(t, connect(t, mongotest.URI(t)))
	failed, next := newPlainJob(nil), newPlainJob(nil)
	failed.SetScopes([]string{"a"})
	next.SetScopes([]string{"a"})
	failed.UpdateRetryInfo(amboy.JobRetryOptions{Retryable: new(true), MaxAttempts: new(2)})
	putAndLock(t, q, failed)
	failed.AddRetryableError(assert.AnError)
	require.NoError(t, q.Complete(t.Context(), failed))
	putAndLock(t, q, next)

	require.NoError(t, q.RetryHandler().Start(t.Context()))
	require.NoError(t, q.RetryHandler().Put(t.Context(), failed))
	require.Eventually(t, func() bool { return q.Stats(t.Context()).Retrying == 0 }, patience, 10*time.Millisecond)
	assert.Zero(t, stored(t, q, failed.ID()).RetryInfo().CurrentAttempt)
}

func TestPlainAmboyLetsOneOwnerLockAJobTwice(t *testing.T) {
	t.Parallel()
	db := connect(t, mongotest.URI(t))
	q, other, j := plainQueue(t, db), plainQueue(t, db), newPlainJob(nil)
	require.NoError(t, q.Put(t.Context(), j))
	first, second, third := stored(t, q, j.ID()), stored(t, q, j.ID()), stored(t, q, j.ID())
	require.NoError(t, amboyqueue.NewDispatcher(q).Dispatch(t.Context(), first))
	require.NoError(t, amboyqueue.NewDispatcher(q).Dispatch(t.Context(), second))
	require.Error(t, amboyqueue.NewDispatcher(other).Dispatch(t.Context(), third))
}

func TestPlainAmboyCannotReleaseALock(t *testing.T) {
	t.Parallel()
	db := connect(t, mongotest.URI(t))
	q, heir, j := plainQueue(t, db), plainQueue(t, db), newPlainJob(nil)
	putAndLock(t, q, j)
	j.Unlock(q.ID(), q.Info().LockTimeout)
	require.NoError(t, q.Save(t.Context(), j))
	err := amboyqueue.NewDispatcher(heir).Dispatch(t.Context(), stored(t, heir, j.ID()))
	require.ErrorContains(t, err, "lock has been held", "an unlocked job is still refused")

	manager, err := management.MakeDBQueueManager(t.Context(), management.DBQueueManagerOptions{Options: *amboyOptions(db, Control, lasting()).DB})
	require.NoError(t, err)
	require.NoError(t, manager.CompleteJob(t.Context(), j.ID()))
	assert.Equal(t, amboy.QueueStats{Completed: 1, Total: 1}, heir.Stats(t.Context()), "the job never ran, and never will")
}

func TestPlainAmboyLeavesAJobLockedAfterShutdownOrAPanic(t *testing.T) {
	t.Parallel()
	for _, panics := range []bool{false, true} {
		opts := amboyOptions(connect(t, mongotest.URI(t)), Control, lasting())
		opts.NumWorkers = new(1)
		q, started := openPlain(t, opts), make(chan struct{}, 2)
		j := newPlainJob(func(ctx context.Context) {
			started <- struct{}{}
			if panics {
				panic("out of range")
			}
			<-ctx.Done()
		})
		require.NoError(t, q.Put(t.Context(), j))
		require.NoError(t, startWithoutRace(t.Context(), q))
		receive(t, started)
		if panics {
			// The one worker has recovered once it runs another job.
			require.NoError(t, q.Put(t.Context(), newPlainJob(func(context.Context) { started <- struct{}{} })))
			receive(t, started)
		} else {
			q.Close(t.Context())
		}
		assert.True(t, stored(t, q, j.ID()).Status().InProgress, fmt.Sprint("panics: ", panics))
	}
}
