package cli

import (
	"encoding/json"
	"os"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/spec"
)

func TestInitWritesOnceAndNeverOverwrites(t *testing.T) {
	t.Chdir(t.TempDir())
	first := runMuster(t, "", "init")
	require.Zero(t, first.status, first.stderr)
	assert.Contains(t, first.stderr, "muster serve --config muster.yaml")
	written, err := os.ReadFile("muster.yaml")
	require.NoError(t, err)
	assert.Equal(t, outcome{stdout: string(written)}, runMuster(t, "", "init", "-"))

	require.NoError(t, os.WriteFile("muster.yaml", []byte("mine"), 0o600))
	require.NoError(t, os.Symlink("elsewhere", "link"))
	for _, name := range []string{"muster.yaml", "link"} {
		assert.Equal(t, exitConflict, runMuster(t, "", "init", name).status, name)
	}
	kept, err := os.ReadFile("muster.yaml")
	require.NoError(t, err)
	assert.Equal(t, "mine", string(kept))
	assert.NoFileExists(t, "elsewhere")
}

func TestStarterIsValidWithAnyOfItsExamples(t *testing.T) {
	pools := func(text string) int {
		config, _, err := spec.ReadConfig("muster.yaml", strings.NewReader(text))
		require.NoError(t, err, text)
		return len(config.Pools)
	}
	uncomment := func(text string) string { return regexp.MustCompile(`(?m)^( *)# `).ReplaceAllString(text, "$1") }
	assert.Equal(t, 1, pools(starter))
	assert.Equal(t, 3, pools(uncomment(starter)))
	for block := range strings.SplitSeq(starter, "\n\n") {
		pools(strings.Replace(starter, block, uncomment(block), 1))
	}
}

func TestVersionComesFromTheBuild(t *testing.T) {
	installed := versionOf(&debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}})
	assert.Equal(t, "v1.2.3", installed.Version)
	built := versionOf(&debug.BuildInfo{Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}}})
	assert.Equal(t, "(devel) abc", built.Version+" "+built.Commit)

	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(runMuster(t, "", "version", "--json").stdout), &fields))
	for name, want := range map[string]string{"agent_protocol": "1", "oldest_agent_protocol": "1", "data_format": "2"} {
		assert.Equal(t, want, string(fields[name]), name)
	}
	assert.Contains(t, runMuster(t, "", "--version").stdout, ownVersion().Version)
}
