package mongod

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
)

const (
	// ownerVariable turns the test binary into a process that owns a server in that folder.
	ownerVariable = "MUSTER_TEST_OWN_MONGOD"
	testTimeout   = time.Minute
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(ownerVariable); dir != "" {
		if _, err := Start(context.Background(), Options{Dir: dir, Binary: os.Getenv(binaryVariable)}); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		_, _ = io.Copy(io.Discard, os.Stdin) // Lasts no longer than the test does.
		return
	}
	os.Exit(m.Run())
}

func newOptions(t *testing.T) Options {
	t.Helper()
	binary, err := Find(t.Context(), func(line string) { t.Log(line) })
	require.NoError(t, err)
	return Options{Dir: filepath.Join(t.TempDir(), "mongo db"), Binary: binary}
}

func start(t *testing.T, opts Options) *Server {
	t.Helper()
	server, err := Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop(t.Context()) }) // The context has ended, so this kills.
	return server
}

// startOwner starts a server in another process, and returns what kills that process.
func startOwner(t *testing.T, opts Options) (kill func()) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), ownerVariable+"="+opts.Dir, binaryVariable+"="+opts.Binary)
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	return kill
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testTimeout, 2*time.Millisecond)
}

func awaitURI(t *testing.T, dir folder) string {
	t.Helper()
	await(t, func() bool { return exists(dir.uri()) })
	return loadEndpoint(dir.uri()).uri()
}

// hasProcess reports whether a mongod started for the folder is alive.
func hasProcess(t *testing.T, dir folder) bool {
	t.Helper()
	lock := flock.New(dir.processLock())
	free, err := lock.TryLock()
	assert.NoError(t, err)
	assert.NoError(t, lock.Unlock())
	return !free
}

func notes(t *testing.T, uri string) *mongo.Collection {
	t.Helper()
	client, err := mongo.Connect(t.Context(), options.Client().ApplyURI(uri).SetServerSelectionTimeout(testTimeout))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	return client.Database("test").Collection("notes")
}

func addNote(t *testing.T, uri string) {
	t.Helper()
	_, err := notes(t, uri).InsertOne(t.Context(), bson.M{})
	require.NoError(t, err)
}

func countNotes(t *testing.T, uri string) int {
	t.Helper()
	count, err := notes(t, uri).CountDocuments(t.Context(), bson.M{})
	require.NoError(t, err)
	return int(count)
}

func writeScript(t *testing.T, path, body string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
}
