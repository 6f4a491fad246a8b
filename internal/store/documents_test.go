package store

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

func TestARunnerStoredWithoutGatesWaitsUntilItIsRegistered(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, mongotest.URI(t)), t.Context()
	read := func(id string, fields bson.M) *record.Task {
		document := bson.M{"_id": id, "rev": int64(2), "name": "build", "pool": "lab", "user": "acme/app", "state": "assigned", "host": "h-1"}
		maps.Copy(document, fields)
		must(s.db.Collection(tasksName).InsertOne(ctx, document))
		return must(s.Tasks.Get(ctx, id))
	}
	job := bson.M{"repository": "acme/app", "job_id": int64(7), "url": "https://example.com/7"}

	unregistered := read("t-1", bson.M{"github": job})
	assert.Equal(t, &model.Origin{Kind: "github", Repository: "acme/app", JobID: 7, URL: "https://example.com/7"}, unregistered.Origin)
	assert.Equal(t, []record.Gate{record.GateRegistration}, unregistered.Gates)
	assert.Empty(t, read("t-2", bson.M{"github": job, "env": bson.M{"ACTIONS_RUNNER_INPUT_JITCONFIG": "config"}}).Gates)
	assert.Empty(t, read("t-3", bson.M{"github": job, "state": "running"}).Gates)
	assert.Empty(t, read("t-4", nil).Gates, "a user's task needs no registration")
}

func TestAnUnknownFieldIsNoOriginAndNoCISystem(t *testing.T) {
	var task record.Task
	require.NoError(t, decode(must(bson.Marshal(bson.M{"_id": "t-1", "count": 1, "limits": bson.M{"files": 2}})), &task))
	assert.Equal(t, record.Task{ID: "t-1"}, task)

	var settings Settings
	section := must(bson.Marshal(bson.M{"org": "acme"}))
	require.NoError(t, decode(must(bson.Marshal(bson.M{"_id": settingsID, "count": 1, "github": Section(section)})), &settings))
	assert.Equal(t, map[string]Section{"github": section}, settings.CI)
}
