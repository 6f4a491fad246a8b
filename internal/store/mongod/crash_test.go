package mongod

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDataSurvivesAKilledOwner(t *testing.T) {
	t.Parallel()
	opts := newOptions(t)
	kill := startOwner(t, opts)
	uri := awaitURI(t, folder(opts.Dir))
	addNote(t, uri)
	_, err := Start(t.Context(), opts)
	require.ErrorContains(t, err, "in use by another Muster server")

	kill()
	assert.Equal(t, uri, start(t, opts).URI())
	assert.Equal(t, 1, countNotes(t, uri))
}

func TestStartEndsAMongodThatWasLeftRunning(t *testing.T) {
	t.Parallel()
	opts := newOptions(t)
	abandoned, err := Start(t.Context(), opts)
	require.NoError(t, err)
	abandoned.endSupervision()
	orphan := <-abandoned.lastProcess
	t.Cleanup(orphan.kill)
	require.NoError(t, abandoned.owner.Unlock())
	addNote(t, abandoned.URI())

	// mongod's pid file names a bystander, as it would once the pid is recycled.
	bystander, err := startChild(exec.Command("sleep", "600"))
	require.NoError(t, err)
	t.Cleanup(bystander.kill)
	pid := strconv.Itoa(bystander.cmd.Process.Pid)
	require.NoError(t, os.WriteFile(filepath.Join(abandoned.dir.data(), "mongod.lock"), []byte(pid), 0o600))

	assert.Equal(t, 1, countNotes(t, start(t, opts).URI()))
	assert.False(t, orphan.running())
	assert.True(t, bystander.running())
}

func TestACrashDuringTheFirstStartIsForgotten(t *testing.T) {
	t.Parallel()
	logged := func(text string) func(folder) bool {
		return func(dir folder) bool { return bytes.Contains(runLog{path: dir.log()}.read(), []byte(text)) }
	}
	for name, reached := range map[string]func(folder) bool{
		"creating its files":         func(dir folder) bool { return dir.dataHolder() > 0 },
		"initiating the replica set": logged("replSetInitiate admin command received"),
		"creating the user":          logged("Transition to primary complete"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := newOptions(t)
			dir := folder(opts.Dir)
			kill := startOwner(t, opts)
			await(t, func() bool { return reached(dir) })
			pid := dir.dataHolder()
			require.Positive(t, pid)
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			kill()
			addNote(t, start(t, opts).URI())
		})
	}
}
