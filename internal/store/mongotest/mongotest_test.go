package mongotest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/x/mongo/driver/connstring"
)

func TestMain(m *testing.M) { Main(m) }

func open(t *testing.T, uri string) *mongo.Database {
	t.Helper()
	parsed, err := connstring.ParseAndValidate(uri)
	require.NoError(t, err)
	client, err := mongo.Connect(t.Context(), options.Client().ApplyURI(uri))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Disconnect(context.Background())) })
	return client.Database(parsed.Database)
}

func TestEachTestHasItsOwnDatabaseUntilItEnds(t *testing.T) {
	outer := open(t, URI(t))
	var inner string
	t.Run("inner", func(t *testing.T) {
		db := open(t, URI(t))
		inner = db.Name()
		_, err := db.Collection("things").InsertOne(t.Context(), bson.M{"n": 1})
		require.NoError(t, err)
		seen, err := outer.Collection("things").CountDocuments(t.Context(), bson.M{})
		require.NoError(t, err)
		assert.Zero(t, seen)
	})
	left, err := outer.Client().ListDatabaseNames(t.Context(), bson.M{"name": inner})
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestANamedServerIsUsedAndLeftRunning(t *testing.T) {
	uri := URI(t)
	t.Setenv(uriVariable, uri)
	borrowed, err := openServer(t.Context())
	require.NoError(t, err)
	assert.Nil(t, borrowed.managed)
	require.NoError(t, borrowed.close())
	assert.NoError(t, open(t, uri).Client().Ping(t.Context(), nil))
}

func TestAMissingMongodIsAnError(t *testing.T) {
	t.Setenv(uriVariable, "")
	t.Setenv("MUSTER_MONGOD", t.TempDir()+"/absent")
	_, err := openServer(t.Context())
	assert.ErrorContains(t, err, "MUSTER_MONGOD")
}

func TestWithDatabaseKeepsTheUsersSource(t *testing.T) {
	for uri, want := range map[string]string{
		"mongodb://h":                          "mongodb://h/db",
		"mongodb://a:1,b/?replicaSet=rs":       "mongodb://a:1,b/db?replicaSet=rs",
		"mongodb://u:p@h":                      "mongodb://u:p@h/db?authSource=admin",
		"mongodb://u:p@h/users":                "mongodb://u:p@h/db?authSource=users",
		"mongodb://u:p@h/old?authSource=users": "mongodb://u:p@h/db?authSource=users",
	} {
		got, err := withDatabase(uri, "db")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
