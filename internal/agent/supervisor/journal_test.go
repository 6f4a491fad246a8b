package supervisor

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/agent/proc"
)

func newJournal(t *testing.T) Folder {
	folder := Folder(filepath.Join(t.TempDir(), "t-1.1"))
	require.NoError(t, Create(folder, "first\norder"))
	return folder
}

func TestOneOfManyClaimsSucceeds(t *testing.T) {
	for range 100 {
		folder := newJournal(t)
		var claims sync.WaitGroup
		var winners atomic.Int32
		for pid := range 8 {
			claims.Go(func() {
				owner := proc.ID{PID: pid, Boot: "this"}
				if err := folder.claim(owner); err != nil {
					assert.ErrorIs(t, err, fs.ErrExist)
					return
				}
				winners.Add(1)
				assert.Equal(t, owner, folder.read().owner())
			})
		}
		claims.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
}

func TestEntryCutShortSpoilsNoOther(t *testing.T) {
	folder := newJournal(t)
	require.NoError(t, folder.claim(proc.ID{PID: 1, Boot: "this"}))
	save := func(code int) {
		require.NoError(t, folder.use(func(r records) error { return r.save(entry{Result: exited(code, "")}) }))
	}
	save(1)
	info, err := os.Stat(folder.journalPath())
	require.NoError(t, err)
	require.NoError(t, os.Truncate(folder.journalPath(), info.Size()-1))
	assert.Nil(t, folder.Status().Result)

	save(2)
	assert.Equal(t, 2, *folder.Status().Result.ExitCode)
	assert.True(t, folder.Claimed())
}

func TestRunIsListedOnceAndRemovedWhole(t *testing.T) {
	folder := newJournal(t)
	for _, want := range []string{"first\norder", "second"} {
		order, err := ReadOrder[string](folder)
		require.NoError(t, err)
		assert.Equal(t, want, order)
		listed, err := List(filepath.Dir(string(folder)))
		require.NoError(t, err)
		assert.Equal(t, []Folder{folder}, listed)
		require.NoError(t, ReplaceOrder(folder, "second"))
	}
	require.NoError(t, folder.Remove())
	assert.False(t, folder.Exists())
	assert.ErrorIs(t, folder.claim(proc.ID{PID: 1}), fs.ErrNotExist)
}
