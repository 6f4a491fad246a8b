package queue

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mongodb/amboy/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

type drawdownArgs struct {
	Header `bson:",inline"`
	Cap    *hostCap `bson:"cap,omitempty"`
}

type hostCap struct {
	Hosts      int           `bson:"hosts"`
	Slots      int           `bson:"slots,omitempty"`
	IdleFor    time.Duration `bson:"idle_for,omitempty"`
	KeepNeeded bool          `bson:"keep_needed,omitempty"`
	Reason     string        `bson:"reason"`
	PlannedAt  time.Time     `bson:"planned_at,omitempty"`
	Epoch      int64         `bson:"epoch,omitempty"`
}

// reconcileArgs embeds the header at one remove.
type reconcileArgs struct {
	CommonArgs `bson:",inline"`
	Confirm    bool `bson:"confirm,omitempty"`
}

type CommonArgs struct {
	Header `bson:",inline"`
	DryRun bool `bson:"-"`
}

type ran struct {
	name model.JobType
	args any
}

func record[A Args](p *process, kind Kind, runs chan<- ran) *Type[A] {
	return Register(p.Queue, kind, func(_ context.Context, args A) (model.JobResult, error) {
		runs <- ran{kind.Name, args}
		return model.JobResult{Summary: "ran"}, nil
	})
}

func receive[T any](t testing.TB, from <-chan T) (received T) {
	t.Helper()
	select {
	case received = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
	}
	return received
}

func releasedJobs(t *testing.T, name Name) (documents []bson.Raw) {
	t.Helper()
	lines, err := os.ReadFile(filepath.Join("..", "..", "testdata", "format-1", string(name)+".jobs.jsonl"))
	require.NoError(t, err)
	for line := range bytes.Lines(lines) {
		var document bson.Raw
		require.NoError(t, bson.UnmarshalExtJSON(line, true, &document))
		documents = append(documents, document)
	}
	return documents
}

func releasedCap() *hostCap {
	return &hostCap{Hosts: 3, Slots: 24, IdleFor: time.Minute, KeepNeeded: true, Reason: "three are enough", PlannedAt: time.UnixMilli(1798192841866).UTC(), Epoch: 1}
}

func TestReleasedJobsRunWithTheirArguments(t *testing.T) {
	t.Parallel()
	p, runs := newProcess(t, mongotest.URI(t), lasting()), make(chan ran, 100)
	interval := func(pool string) Header { return Header{Pool: pool, Cause: "its interval"} }
	want := []ran{
		{"allocate", interval("linux")}, {"allocate", Header{Pool: "spot", Cause: "triggered by ada"}},
		{"drawdown", drawdownArgs{Header: interval("linux"), Cap: releasedCap()}},
		{"reconcile", reconcileArgs{CommonArgs: CommonArgs{Header: interval("linux")}, Confirm: true}},
		{"idle-submit", interval("lab")}, {"launch", interval("linux")}, {"terminate", interval("linux")}, {"remap", interval("lab")},
		{"prune", interval("")}, {"github-match", interval("")}, {"github-register", interval("")}, {"github-sync", interval("")},
	}
	for name, m := range p.queues {
		// The fixture's jobs are older than a job's lifetime.
		_, err := m.collection.Indexes().DropOne(t.Context(), "time_info.created_1")
		require.NoError(t, err)
		for _, document := range releasedJobs(t, name) {
			_, err := m.collection.InsertOne(t.Context(), document)
			require.NoError(t, err)
			switch kind := (Kind{Name: model.JobType(document.Lookup("type").StringValue()), Queue: name, TimeLimit: time.Minute, Attempts: 1}); {
			case kind.Name == "drawdown":
				record[drawdownArgs](p, kind, runs)
			case kind.Name == "reconcile":
				record[reconcileArgs](p, kind, runs)
			case p.handlers[kind.Name] == nil:
				record[Header](p, kind, runs)
			}
		}
	}
	ids := p.list(model.Filter{State: "pending"})
	require.Len(t, ids, len(want))

	p.start()
	var got []ran
	for _, id := range ids {
		got = append(got, receive(t, runs))
		assert.Equal(t, "ran", p.await(id, model.JobFinished).Result.Summary)
	}
	assert.ElementsMatch(t, want, got)
}

func TestJobsAreStoredAsTheReleaseStoresThem(t *testing.T) {
	t.Parallel()
	p, header := newProcess(t, mongotest.URI(t), standardTiming()), Header{Pool: "linux", Cause: "its interval"}
	drawdown := record[drawdownArgs](p, Kind{Name: "drawdown", Queue: Control, TimeLimit: time.Minute, Attempts: 2}, nil)
	reconcile := record[reconcileArgs](p, Kind{Name: "reconcile", Queue: Provider, TimeLimit: 2 * time.Minute, Attempts: 2}, nil)
	prune := record[Header](p, Kind{Name: "prune", Queue: Control, TimeLimit: 10 * time.Minute, Attempts: 2}, nil)
	puts := map[string]func(id string) error{
		"drawdown": func(id string) error {
			return drawdown.ensure(t.Context(), id, drawdownArgs{Header: header, Cap: releasedCap()})
		},
		"reconcile": func(id string) error {
			return reconcile.ensure(t.Context(), id, reconcileArgs{CommonArgs: CommonArgs{Header: header, DryRun: true}, Confirm: true})
		},
		"prune": func(id string) error { return prune.ensure(t.Context(), id, Header{Cause: header.Cause}) },
	}
	for name, m := range p.queues {
		for _, released := range releasedJobs(t, name) {
			jobType := released.Lookup("type").StringValue()
			if put := puts[jobType]; put != nil {
				delete(puts, jobType)
				require.NoError(t, put(released.Lookup("retry_info", "base_job_id").StringValue()))
				sameDate := bson.M{"$set": bson.M{"time_info.created": released.Lookup("time_info", "created")}}
				_, err := m.collection.Indexes().DropAll(t.Context()) // or it would expire
				require.NoError(t, err)
				_, err = m.collection.UpdateByID(t.Context(), released.Lookup("_id"), sameDate)
				require.NoError(t, err)
				stored, err := m.collection.FindOne(t.Context(), bson.M{"type": jobType}).Raw()
				require.NoError(t, err)
				assert.JSONEq(t, released.String(), stored.String())
			}
		}
	}
	assert.Empty(t, puts)
}

func TestEachQueueRunsItsOwnHandlers(t *testing.T) {
	t.Parallel()
	kind := func(name model.JobType) Kind {
		return Kind{Name: name, Queue: Control, TimeLimit: time.Minute, Attempts: 1}
	}
	var checks []func()
	for _, database := range []string{"one", "other"} {
		p, runs := newProcess(t, mongotest.URI(t), lasting()), make(chan ran, 1)
		for _, name := range []model.JobType{"drawdown", "shrink"} {
			registered := record[drawdownArgs](p, kind(name), runs)
			checks = append(checks, func() {
				args := NewArgs[drawdownArgs](Header{Pool: database, Cause: "a test"})
				args.Cap = &hostCap{Hosts: 2}
				job, err := registered.Put(t.Context(), args)
				require.NoError(t, err)
				assert.Equal(t, ran{name, args}, receive(t, runs))
				assert.Equal(t, []string{job.ID}, p.list(model.Filter{Type: string(registered.Kind().Name), Pool: database}))
			})
		}
		p.start()
	}
	for _, check := range checks {
		check()
	}
	factory, err := registry.GetJobFactory("drawdown")
	require.NoError(t, err)
	assert.IsType(t, &job[drawdownArgs]{}, factory())
}

func TestAJobWithoutAHandlerHereFails(t *testing.T) {
	t.Parallel()
	uri := mongotest.URI(t)
	other := record[Header](newProcess(t, uri, lasting()), Kind{Name: "other", Queue: Control, TimeLimit: time.Minute, Attempts: 1}, nil)
	job, err := other.Put(t.Context(), Header{})
	require.NoError(t, err)
	assert.Equal(t, "this process has no handler for other jobs", newProcess(t, uri, lasting()).start().await(job.ID, model.JobFailed).Error)
}

func TestMistakesInRegisteringAreNamed(t *testing.T) {
	t.Parallel()
	type untagged struct{ Header }
	type clashing struct {
		Header `bson:",inline"`
		Cause  string `bson:"cause"`
	}
	p := newProcess(t, mongotest.URI(t), lasting())
	kind := func(name model.JobType) Kind {
		return Kind{Name: name, Queue: Control, TimeLimit: time.Minute, Attempts: 1}
	}
	refused := func(want string, register func()) {
		t.Helper()
		defer func() {
			err, _ := recover().(error)
			assert.ErrorContains(t, err, want)
		}()
		register()
	}
	refused("must embed queue.Header", func() { record[untagged](p, kind("new"), nil) })
	refused("must embed queue.Header", func() { record[clashing](p, kind("new"), nil) })
	refused(`"plan": it is already registered`, func() { record[Header](p, kind(plan), nil) })
	refused("already registered as *queue.nudgeJob", func() { record[Header](p, kind(nudge), nil) })
	refused(`there is no queue "fast"`, func() { record[Header](p, Kind{Name: "new", Queue: "fast"}, nil) })
	refused("a time limit", func() { record[Header](p, Kind{Name: "new", Queue: Control, Attempts: 1}, nil) })
	record[drawdownArgs](newProcess(t, mongotest.URI(t), lasting()), kind("drawdown"), nil)
	refused("already registered as", func() { record[Header](p, kind("drawdown"), nil) })
	p.start()
	refused("already started", func() { record[Header](p, kind("new"), nil) })
}
