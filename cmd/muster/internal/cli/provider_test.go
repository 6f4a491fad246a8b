package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/test/program"
)

func TestProviderTest(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, program.Build(t.Context(), "examples/plugins/processes", filepath.Join(dir, "processes")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "muster"), []byte("#!/bin/sh\nexec sleep 60\n"), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	settings, err := json.Marshal(map[string]string{"dir": t.TempDir()})
	require.NoError(t, err)
	config := `{"pools": [{"name": "p", "provider": "exec", "max_hosts": 4, "rate_limit": 1000, "sizes": [{"name": "s", "cpus": 1, "memory": "1GiB"}],
		"exec": {"plugin": "preset", "image": "v2", "zones": ["north"]}}]}`
	preset := "#!/bin/sh\ntee -a requests | sed 's|^{|{\"settings\":" + string(settings) + ",|' | ./processes\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "preset"), []byte(preset), 0o700))
	run := func(args ...string) outcome {
		return runMuster(t, config, append([]string{"provider", "test", "--plugin-dir", dir}, args...)...)
	}

	good := run("preset", "--config", "-", "--pool", "p")
	assert.Zero(t, good.status, good)
	assert.Contains(t, good.stderr, "real machines")
	assert.Equal(t, 12, strings.Count(good.stdout, "ok    "))
	requests, err := os.ReadFile(filepath.Join(dir, "requests"))
	require.NoError(t, err)
	assert.Regexp(t, `"image":"v2".*"location":"north"`, string(requests))

	bad := run("processes", "--settings", "{}", "--size", "s", "--json")
	assert.Equal(t, exitFailed, bad.status)
	var results []checkResult
	require.NoError(t, json.Unmarshal([]byte(bad.stdout), &results))
	assert.Contains(t, results[0].Error, `the settings need "dir"`)

	for _, args := range [][]string{
		{"processes"}, {"missing", "--size", "s"}, {"processes", "--size", ""}, {"processes", "--size", "s", "--settings", "{"},
		{"processes", "--config", "-", "--pool", "q"}, {"processes", "--config", "-", "--pool", "p", "--size", "xl"},
	} {
		refused := run(args...)
		assert.Equal(t, exitBadInput, refused.status, args)
		assert.NotContains(t, refused.stderr, "This launches", args)
	}
}
