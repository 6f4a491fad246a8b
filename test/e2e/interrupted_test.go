package e2e

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// doomedServer is a server that the test will kill, with a way into its database that outlives it.
type doomedServer struct {
	*fleet
	api *client.Client
	db  *mongo.Database
}

func newDoomedServer(t *testing.T) doomedServer {
	uri := startMongoDB(t)
	f := serverOn(t, uri)
	db, err := store.Open(t.Context(), uri, clockwork.NewRealClock())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close(context.Background())) })
	return doomedServer{fleet: f, api: newClient(t, f.url, f.read(t, "admin-token")), db: db.Database()}
}

func (s doomedServer) count(t *testing.T, collection string, filter bson.M) int {
	n, err := s.db.Collection(collection).CountDocuments(t.Context(), filter)
	require.NoError(t, err)
	return int(n)
}

// lock keeps the server from writing a record, so that its work stops at a known point. The transaction that holds the
// record is kept busy, or the server would end it as abandoned.
func (s doomedServer) lock(t *testing.T, collection, id string) (unlock func()) {
	session, err := s.db.Client().StartSession()
	require.NoError(t, err)
	require.NoError(t, session.StartTransaction())
	touch := func() error {
		_, err := s.db.Collection(collection).UpdateByID(mongo.NewSessionContext(context.Background(), session), id, bson.M{"$inc": bson.M{"locked": 1}})
		return err
	}
	require.NoError(t, touch())
	ctx, stop := context.WithCancel(t.Context())
	var holding errgroup.Group
	holding.Go(func() (err error) {
		defer session.EndSession(context.Background())
		for ; err == nil && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			err = touch()
		}
		return err
	})
	return func() {
		stop()
		require.NoError(t, holding.Wait())
	}
}

func TestServerKilledWhileAChainIsSkipped(t *testing.T) {
	t.Parallel()
	const links = 3000
	s, gate := newDoomedServer(t), newGate(t)
	addMachine(t, s.api, "lab", 2, s.url)
	root := s.submit(t, "lab", gate.script()+"; exit 1")
	chain := submitChain(t, s.api, "lab", root, links)
	skipped := func() int { return s.count(t, "tasks", bson.M{"state": model.TaskSkipped}) }

	unlock := s.lock(t, "tasks", chain[links/2])
	gate.open(t)
	s.awaitTask(t, root, model.TaskFailed)
	eventually(t, "the skipping has begun", func() bool { return skipped() > 0 })
	s.server.stop(syscall.SIGKILL)
	unlock()
	require.Less(t, skipped(), links)

	require.NoError(t, s.serve())
	eventually(t, "the whole chain is skipped", func() bool { return skipped() == links })
	requireSkipped(t, s.api, "lab", links)
	s.ok(t, "check")
}

func TestServerKilledDuringALargeSubmission(t *testing.T) {
	t.Parallel()
	const size = 5000
	large := model.Submission{Pool: "lab", User: "ada", IdempotencyKey: "large", Tasks: trivialTasks(size)}
	for name, published := range map[string]bool{"before it is published": false, "once it is published": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newDoomedServer(t)
			applyPools(t, s.api, model.NewPool("lab", model.ProviderStatic))
			s.submit(t, "lab", "true", "--user", "ada")
			stored := func() int { return s.count(t, "tasks", bson.M{}) - 1 }
			begun, unlock := func() bool { return stored() > 0 }, func() {}
			if !published {
				begun, unlock = func() bool { return s.count(t, "staged_chunks", bson.M{}) > 0 }, s.lock(t, "users", "ada")
			}

			var submitting errgroup.Group
			once := newClient(t, s.url, s.read(t, "admin-token"), client.WithRetryTime(0))
			submitting.Go(func() error {
				_, err := once.Submit(t.Context(), large)
				return err
			})
			for deadline := time.Now().Add(patience); !begun(); { // no pause, in which all of it could be stored
				require.True(t, time.Now().Before(deadline), "the submission never began")
			}
			s.server.stop(syscall.SIGKILL)
			unlock()
			t.Logf("killed with %d tasks stored, and the client was told: %v", stored(), submitting.Wait())

			require.NoError(t, s.serve())
			if published {
				eventually(t, "all of it is stored", func() bool { return stored() == size })
			} else {
				assert.Zero(t, stored())
			}
			s.ok(t, "check")
			receipt, err := s.api.Submit(t.Context(), large)
			require.NoError(t, err)
			assert.Equal(t, published, receipt.Repeated)
			assert.Equal(t, 1+size, query[model.PoolStatus](t, s.shell, "pools", "lab").Tasks[model.TaskQueued])
			s.ok(t, "check")
		})
	}
}
