package store

import (
	"strings"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

func TestFailedWriteLeavesNoTraceAndSparesItsBatch(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, mongotest.URI(t)), t.Context()
	put(t, s, func(tx *Tx) { tx.Tokens.Save("k-1", &Token{Hash: "taken"}) })
	must(s.db.Collection(groupsName).InsertOne(ctx, bson.M{"_id": "damaged", "unfinished": "many"}))

	for name, fail := range map[string]func(*Tx) error{
		"refusal":     func(*Tx) error { return errors.New("no") },
		"panic":       func(*Tx) error { panic("no") },
		"duplicate":   func(tx *Tx) error { tx.Tokens.Save("k-2", &Token{Hash: "taken"}); return nil },
		"undecodable": func(tx *Tx) error { tx.Groups.Get("damaged"); return nil },
		"unencodable": func(tx *Tx) error {
			addTask(tx, record.Task{Shape: record.Shape{Selector: model.Labels{"\x00": ""}}})
			return nil
		},
		"oversized": func(tx *Tx) error { addTask(tx, record.Task{Name: strings.Repeat("x", 17<<20)}); return nil },
	} {
		put(t, s, func(tx *Tx) { tx.Pools.Save(name, &Pool{Name: name}) })
		succeed := func(*Tx) error { return nil }
		var batch []*write
		for _, end := range []func(*Tx) error{succeed, fail, succeed} {
			batch = append(batch, &write{ctx: ctx, done: make(chan error, 1), change: func(tx *Tx) error {
				pool := tx.Pools.Get(name)
				pool.Submitted++
				tx.Pools.Save(name, pool)
				tx.Record("pool.updated", name, name, "counted")
				return end(tx)
			}})
		}
		s.commit(ctx, batch, false)
		assert.NoError(t, <-batch[0].done, name)
		assert.Error(t, <-batch[1].done, name)
		assert.NoError(t, <-batch[2].done, name)
		assert.EqualValues(t, 2, must(s.Pools.Get(ctx, name)).Submitted, name)
		assert.Len(t, must(s.Events.List(ctx, model.Filter{Subject: name})).Items, 2, name)
	}
}

func TestContendedWritesAllCount(t *testing.T) {
	t.Parallel()
	uri := mongotest.URI(t)
	stores := []*Store{open(t, uri), open(t, uri), open(t, uri)}
	var writers errgroup.Group
	writers.SetLimit(12)
	for i := range 90 {
		writers.Go(func() error {
			return stores[i%len(stores)].Write(t.Context(), Reads{}, func(tx *Tx) error {
				h := tx.Hosts.Get("h-1")
				if h == nil {
					h = &record.Host{ID: "h-1"}
				}
				h.TasksRun++
				tx.Hosts.Save(h.ID, h)
				return nil
			})
		})
	}
	require.NoError(t, writers.Wait())
	h := must(stores[0].Hosts.Get(t.Context(), "h-1"))
	assert.Equal(t, 90, h.TasksRun)
	assert.EqualValues(t, 90, h.Revision)
}

func TestTasksThatAreReplacedTogetherKeepTheirTextAndTheirIndexes(t *testing.T) {
	t.Parallel()
	s := open(t, mongotest.URI(t))
	ids := make([]string, 40)
	put(t, s, func(tx *Tx) {
		for i := range ids {
			ids[i] = addTask(tx, record.Task{State: model.TaskQueued, Shape: record.Shape{Pool: "p"}})
		}
	})
	large := strings.Repeat("x", 500<<10) // together, more than one command may hold
	put(t, s, func(tx *Tx) {
		for _, id := range ids {
			task := tx.Tasks.Get(id)
			task.State, task.Name, task.Command = model.TaskFailed, "$name", model.Command{"$$ROOT", id}
			task.Env = map[string]string{"$size": "$pool", "a.b": large}
			tx.Tasks.Save(id, task)
		}
	})
	for _, id := range ids {
		task := must(s.Tasks.Get(t.Context(), id))
		require.Equal(t, "$name", task.Name)
		require.Equal(t, model.Command{"$$ROOT", id}, task.Command)
		require.True(t, task.Env["$size"] == "$pool" && task.Env["a.b"] == large)
	}
	assert.Empty(t, must(s.Queue.First(t.Context(), "p", 1)))
}
