package supervisor

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A supervisor and its agent may be of different releases, so the kind of lock must not change.
func TestARunWithoutAJournalIsLockedWithFlockOnTheFolderItself(t *testing.T) {
	folder := Folder(t.TempDir())
	other, err := os.Open(string(folder))
	require.NoError(t, err)
	defer other.Close()

	opened, err := folder.open()
	require.NoError(t, err)
	defer opened.close()

	unlock := lock(opened)
	assert.ErrorIs(t, unix.Flock(int(other.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
	unlock()
	assert.NoError(t, unix.Flock(int(other.Fd()), unix.LOCK_EX|unix.LOCK_NB))
	lock(opened)() // gives up on a holder that has stalled
}
