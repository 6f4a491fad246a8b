package e2e

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/store/mongod"
	"github.com/musterfleet/muster/model"
)

func TestServerKilledMidTask(t *testing.T) {
	t.Parallel()
	f, gate := newFleet(t), newGate(t)
	config := localPoolFile(t, "linux", "max_hosts: 2")
	require.NoError(t, f.serve("--config", config))
	f.ok(t, "apply", localPoolFile(t, "linux", "max_hosts: 3"))
	earlier := f.awaitTask(t, f.submit(t, "linux", "echo kept"), model.TaskSucceeded)
	waiting := f.start(t, "submit", "--pool", "linux", "--retries", "0", "--wait", "--", "sh", "-c", "echo before; "+gate.script()+"; echo after; exit 9")
	require.NoError(t, waiting.await("before"))

	f.server.stop(syscall.SIGKILL)
	gate.open(t)
	f.run(t, 3, "status")
	require.NoError(t, f.serve("--config", config))

	waiting.requireExit(t, 9)
	assert.Equal(t, "before\nafter\n", waiting.stdout.String())
	assert.Equal(t, earlier, query[model.Task](t, f.shell, "tasks", earlier.ID))
	assert.Equal(t, "kept", f.ok(t, "logs", earlier.ID))
	assert.Equal(t, 3, query[model.PoolStatus](t, f.shell, "pools", "linux").Settings.MaxHosts, "a restart does not undo apply")
}

func TestServerOwnsItsFolderAndStopsCleanly(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	require.NoError(t, f.serve("--paused"))
	assert.True(t, query[model.Status](t, f.shell, "status").Paused)

	assert.Contains(t, f.run(t, 1, "serve", "--listen", "127.0.0.1:0").stderr.String(), f.dir)
	assert.False(t, query[model.Status](t, f.shell, "resume").Paused, "the first server is unharmed")

	require.NotEmpty(t, processesUsing(t, f.dir), "mongod runs")
	assert.Equal(t, 0, f.server.stop(syscall.SIGTERM))
	assert.Empty(t, processesUsing(t, f.dir))
	assert.NotContains(t, f.server.output(), f.read(t, "admin-token"))
}

func TestBadConfigStopsTheServerBeforeItStarts(t *testing.T) {
	t.Parallel()
	f := fleetIn(filepath.Join(t.TempDir(), "data"))
	refused := f.run(t, 2, "serve", "--listen", "127.0.0.1:0", "--config", localPoolFile(t, "linux", "max_host: 2"))
	assert.Regexp(t, `pools.yaml:6:.*did you mean "max_hosts"`, refused.stderr.String())
	assert.Empty(t, processesUsing(t, f.dir))
}

// fleetOnSharedMongoDB saves starting a mongod, by using a database of its own on the shared fleet's.
func fleetOnSharedMongoDB(t *testing.T) *fleet {
	t.Helper()
	shared, f := sharedFleet(t), newFleet(t)
	server, settings, _ := strings.Cut(shared.read(t, "mongo/uri"), "/?")
	f.shell = f.with("MUSTER_MONGO_URI=" + server + "/" + shared.name("database") + "?" + settings)
	return f
}

func TestSeparateWorkerRunsJobs(t *testing.T) {
	t.Parallel()
	f := fleetOnSharedMongoDB(t)
	require.NoError(t, f.serve())
	pool := f.localPool(t)
	worker := f.start(t, "worker", "--log-level=debug", "--log-format=json")
	require.NoError(t, worker.await("running jobs"))

	// The server takes its own jobs until it has noticed the worker.
	eventually(t, "the worker has run a job", func() bool {
		job := query[model.Job](t, f.shell, "trigger", "reconcile", "--pool", pool)
		return strings.Contains(worker.output(), job.ID)
	})
	assert.Equal(t, "hello", f.ok(t, "submit", "--pool", pool, "--wait", "--", "echo", "hello"))
	assert.Equal(t, 0, worker.stop(syscall.SIGTERM))
	assert.Empty(t, worker.warnings())
}

func TestStartWaitsForAnElectionButNotForAMistake(t *testing.T) {
	t.Parallel()
	database, err := mongod.Start(t.Context(), mongod.Options{Dir: t.TempDir(), Binary: suite.mongod})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, database.Stop(context.Background())) })
	client, err := mongo.Connect(t.Context(), options.Client().ApplyURI(database.URI()).SetDirect(true))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Disconnect(context.Background())) })
	admin, uri := client.Database("admin"), database.URI()+"&serverSelectionTimeoutMS=1000"

	refused := newShell().with("MUSTER_MONGO_URI="+strings.Replace(uri, "@", "wrong@", 1)).run(t, 1, "worker")
	assert.Contains(t, refused.stderr.String(), "Authentication failed")
	assert.NotContains(t, refused.stderr.String(), "waiting for MongoDB")

	require.NoError(t, admin.RunCommand(t.Context(), bson.D{{Key: "replSetStepDown", Value: 3600}, {Key: "force", Value: true}}).Err())
	server := newShell().with("MUSTER_MONGO_URI="+uri).start(t, "serve", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir())
	require.NoError(t, server.await("waiting for MongoDB to elect a primary"))
	require.NoError(t, admin.RunCommand(t.Context(), bson.D{{Key: "replSetFreeze", Value: 0}}).Err())
	require.NoError(t, server.await("serving at"))
	assert.Equal(t, 0, server.stop(syscall.SIGTERM))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	f := fleetOnSharedMongoDB(t)
	certFile, keyFile := loopbackCertificate(t)
	require.NoError(t, f.serve("--tls-cert", certFile, "--tls-key", keyFile))
	require.True(t, strings.HasPrefix(f.url, "https://"), f.url)

	assert.Contains(t, f.run(t, 3, "status").stderr.String(), "MUSTER_CA_FILE")
	f.shell = f.with("MUSTER_CA_FILE=" + certFile)
	assert.Equal(t, "hello", f.ok(t, "submit", "--pool", f.localPool(t), "--wait", "--", "echo", "hello"))
}

// loopbackCertificate writes out the self-signed certificate that the standard library has for tests.
func loopbackCertificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	donor := httptest.NewTLSServer(http.NotFoundHandler())
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	return writeFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))),
		writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestStandaloneMongoDBIsExplained(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())

	var log transcript
	standalone := exec.CommandContext(t.Context(), suite.mongod, "--dbpath", t.TempDir(), "--nounixsocket",
		"--bind_ip", "127.0.0.1", "--port", strings.TrimPrefix(address, "127.0.0.1:"))
	standalone.Stdout = &log
	require.NoError(t, standalone.Start())
	t.Cleanup(func() { _ = standalone.Wait() }) // the test's context has killed it by then
	eventually(t, "mongod listens", func() bool { return strings.Contains(log.String(), "Waiting for connections") })

	refused := fleetIn(t.TempDir()).run(t, 1, "serve", "--listen", "127.0.0.1:0", "--mongo-uri", "mongodb://"+address)
	assert.Contains(t, refused.stderr.String(), "--replSet")
	assert.Contains(t, refused.stderr.String(), "rs.initiate")
}
