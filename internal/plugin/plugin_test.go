package plugin

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func install(t *testing.T, script string) Folder {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "p"), []byte("#!/bin/sh\n"+script), 0o700))
	return Folder(dir)
}

func sampleWork() []record.Assignment {
	return []record.Assignment{
		{Task: "mine", Runtime: record.Runtime{Sections: model.Params{"p": []byte(`{"n":1}`), "other": []byte(`"hidden"`)}}},
		{Task: "theirs", Runtime: record.Runtime{Sections: model.Params{"other": []byte(`"hidden"`)}}},
	}
}

func TestAPluginSeesOnlyItsOwnSectionsAndNoneOfOurSecrets(t *testing.T) {
	t.Setenv("MUSTER_MONGO_URI", "mongodb://secret")
	folder := install(t, `cat >request; echo noise >&2; echo "{\"version\": 1, \"tasks\": {\"mine\": {\"uri\": \"$MUSTER_MONGO_URI\", \"l\": [ 1 ]}, \"theirs\": {}}}"`)
	run := folder.Resources(t.Context(), "p", &record.Host{ID: "h"}, sampleWork())
	assert.Equal(t, map[string]model.Params{"mine": {"uri": []byte(`""`), "l": []byte(`[1]`)}}, run.Results)

	request, err := os.ReadFile(filepath.Join(string(folder), "request"))
	require.NoError(t, err)
	assert.JSONEq(t, `{"version": 1, "kind": "resource", "host": {"id": "h", "devices": 0, "zones": []},
		"tasks": [{"id": "mine", "attempt": 0, "section": {"n": 1}, "devices": 0, "zones": [], "previous": null}]}`, string(request))
}

func TestFailuresNameTheirCause(t *testing.T) {
	for script, want := range map[string]string{
		`echo out of cards >&2; exit 3`:                             "exit status 3: out of cards",
		`echo '{"version": 1, "tasks": {"mine": {"cpuset": "1"}}}'`: "only Muster sets cpuset",
		`echo hello`:            "not the JSON of a reply",
		`echo '{"version": 2}'`: `"version": 2`,
		`exec yes`:              "longer than 8 MiB",
		`echo '{"version": 1, "errors": {"mine": "no"}}'`:                      "no",
		`echo '{"version": 1, "tasks": {"mine": {"$a": 1}}}'`:                  "not a parameter's name",
		`echo '{"version": 1, "tasks": {"mine": {"env": ["MUSTER_POOL=x"]}}}'`: "env must be a list",
	} {
		run := install(t, script).Resources(t.Context(), "p", &record.Host{}, sampleWork())
		assert.Empty(t, run.Results, script)
		assert.Contains(t, run.Errors["mine"], want, script)
	}
}

func TestAPluginIsKilledWithItsChildrenAtItsLimit(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	run := install(t, `sleep 600 & wait`).Resources(ctx, "p", &record.Host{}, sampleWork())
	assert.Contains(t, run.Errors["mine"], "time limit")
}

func TestExecutablesComeOnlyFromTheFolder(t *testing.T) {
	folder := install(t, "")
	for _, name := range []string{"../" + filepath.Base(string(folder)) + "/p", "/bin/sh", "sh", "..", ""} {
		_, err := folder.Find(name)
		assert.ErrorIs(t, err, ErrNotRun, name)
	}
	_, err := Folder("").Find("p")
	assert.ErrorContains(t, err, "--plugin-dir")
}

func FuzzResourceReply(f *testing.F) {
	f.Add([]byte(`{"version": 1, "tasks": {"mine": {"env": ["A=b"], "mounts": ["x"], "cpu": 1.5}}, "errors": {"theirs": "no"}}`))
	f.Add([]byte(`{"version": 1, "errors": {"mine": ""}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var reply resourceReply
		err := json.Unmarshal(data, &reply)
		run := readResourceReply(newResourceRequest("p", &record.Host{}, sampleWork()), reply, err)
		require.Equal(t, 1, len(run.Results)+len(run.Errors))
		if why, failed := run.Errors["mine"]; failed && err == nil {
			require.NotEmpty(t, why)
			require.LessOrEqual(t, len(why), 4*maxStderr)
		}
		again, err := checkParams(run.Results["mine"])
		require.NoError(t, err)
		require.Len(t, again, len(run.Results["mine"]))
		for key, value := range again {
			require.Equal(t, run.Results["mine"][key], value)
		}
		require.NotContains(t, again, protocol.ParamCPUSet)
		merged, _ := scheduler.Merge(map[string]model.Params{"a": {"mounts": []byte(`["y"]`)}, "p": run.Results["mine"]})
		_, err = json.Marshal(merged)
		require.NoError(t, err)
	})
}
