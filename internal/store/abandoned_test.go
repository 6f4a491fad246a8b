package store

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"

	"github.com/musterfleet/muster/internal/store/mongotest"
)

// It is not parallel, since it ends any transaction on the shared server that stands still for long.
func TestFrozenProcessLosesItsLocks(t *testing.T) {
	uri, ctx := mongotest.URI(t), t.Context()
	separator := map[bool]string{true: "&", false: "?"}[strings.Contains(uri, "?")]
	uri += separator + "appName=Cluster0" // as hosted services' URIs have
	frozen, other := open(t, uri), open(t, uri)
	put(t, other, func(tx *Tx) { tx.Pools.Save("linux", &Pool{Name: "linux"}) })
	killed := func() int64 {
		status := must(other.db.Client().Database("admin").RunCommand(ctx, bson.M{"serverStatus": 1}).Raw())
		return status.Lookup("metrics", "commands", "killSessions", "total").AsInt64()
	}
	before := killed()

	session := must(frozen.db.Client().StartSession())
	defer session.EndSession(context.Background())
	tries := 0
	_, err := session.WithTransaction(ctx, func(ctx mongo.SessionContext) (any, error) {
		_, err := frozen.db.Collection(poolsName).UpdateByID(ctx, "linux", bson.M{"$inc": bson.M{"submitted": 1}})
		if tries++; tries == 1 {
			put(t, other, func(tx *Tx) {
				pool := tx.Pools.Get("linux")
				pool.Submitted += 10
				tx.Pools.Save("linux", pool)
			})
		}
		return nil, err
	}, transactionOptions())

	require.NoError(t, err, "a process that wakes repeats its transaction")
	assert.Greater(t, killed(), before, "the locks were left to MongoDB's own limit")
	assert.EqualValues(t, 11, must(other.Pools.Get(ctx, "linux")).Submitted)
}
