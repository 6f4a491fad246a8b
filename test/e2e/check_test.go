package e2e

import (
	"context"
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

func TestCheckThroughTheServerAndWithoutOne(t *testing.T) {
	t.Parallel()
	f := fleetOnSharedMongoDB(t)
	assert.Contains(t, f.run(t, 1, "check").stderr.String(), "is empty or is not Muster's")
	require.NoError(t, f.serve())
	f.submit(t, f.staticPool(t), "true", "--user", "ada")
	throughServer := f.with("MUSTER_MONGO_URI=")
	assert.Equal(t, model.Audit{Breaches: []model.Breach{}, Tasks: 1}, query[model.Audit](t, throughServer, "check"))

	var uri string
	for _, variable := range f.env {
		if value, named := strings.CutPrefix(variable, "MUSTER_MONGO_URI="); named {
			uri = value
		}
	}
	db, err := store.Open(t.Context(), uri, clockwork.NewRealClock())
	require.NoError(t, err)
	defer func() { assert.NoError(t, db.Close(context.Background())) }()
	_, err = db.Database().Collection("users").UpdateByID(t.Context(), "ada", bson.M{"$inc": bson.M{"queued": 1}})
	require.NoError(t, err)
	const sentence = "User ada has their waiting tasks counted as 2, and the records make it 1."
	assert.Equal(t, "user: "+sentence+"\n", throughServer.run(t, 1, "check").stdout.String())

	assert.Equal(t, 0, f.server.stop(syscall.SIGTERM))
	throughServer.run(t, 3, "check")
	var found model.Audit
	printed := throughServer.run(t, 1, "check", "--json", "--mongo-uri-file", writeFile(t, "uri", uri)).stdout.String()
	require.NoError(t, json.Unmarshal([]byte(printed), &found))
	assert.Equal(t, []model.Breach{{Kind: "user", Subject: "ada", Text: sentence}}, found.Breaches)
}
