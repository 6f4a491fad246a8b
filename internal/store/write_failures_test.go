package store

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/mongo"

	"github.com/musterfleet/muster/internal/store/mongotest"
)

func TestARunOfFailuresEndsWithASuccessOrWithTime(t *testing.T) {
	t.Parallel()
	var run failureRun
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	run.note(second(0), second(30), context.DeadlineExceeded)
	run.note(second(31), second(32), badRecord{mongo.CommandError{Name: "Unauthorized"}})
	assert.Equal(t, WriteFailures{Total: 2, For: 32 * time.Second}, run.at(second(40)))
	assert.Equal(t, WriteFailures{Total: 2}, run.at(second(50)))

	run.note(second(60), second(61), context.DeadlineExceeded)
	assert.Equal(t, WriteFailures{Total: 3, For: time.Second}, run.at(second(61)), "a new run")
	run.note(second(61), second(62), nil)
	assert.Equal(t, WriteFailures{Total: 3}, run.at(second(62)))
}

func TestOneBadRecordIsNoRunOfFailures(t *testing.T) {
	t.Parallel()
	s := open(t, mongotest.URI(t))
	put(t, s, func(tx *Tx) { tx.Tokens.Save("k-1", &Token{Hash: "taken"}) })
	require.Error(t, s.Write(t.Context(), Reads{}, func(tx *Tx) error { tx.Tokens.Save("k-2", &Token{Hash: "taken"}); return nil }))
	assert.Equal(t, WriteFailures{Total: 1}, s.WriteFailures())
}
