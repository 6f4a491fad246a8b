package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

type outcome struct {
	status         int
	stdout, stderr string
}

func runMuster(t *testing.T, stdin string, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	return outcome{execute(t.Context(), root), stdout.String(), stderr.String()}
}

// useServer makes the handler the server of the default data folder.
func useServer(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "url"), []byte(server.URL+"\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "admin-token"), []byte("admin-secret\n"), 0o600))
	t.Setenv("MUSTER_DATA_DIR", dir)
	for _, name := range []string{"MUSTER_URL", "MUSTER_TOKEN", "MUSTER_CA_FILE", "MUSTER_MONGO_URI"} {
		t.Setenv(name, "")
	}
	return server.URL
}

func reply[T any](value T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(value) }
}

func TestMistakesOfUsageNeverReachTheServer(t *testing.T) {
	useServer(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("got %s", r.URL) })
	for line, want := range map[string]string{
		"taks":                                "tasks",
		"token craete":                        "craete",
		"token create":                        "user",
		"tasks --limit -1":                    "--limit",
		"tasks --state queued,runing":         `did you mean "running"`,
		"status --log-level loud":             "loud",
		"submit --pool p":                     "nothing to submit",
		"submit true":                         "--pool",
		"submit -f x true":                    "not both",
		"submit -f x --cpus 2":                "--cpus describes a single task",
		"submit -f no-such-file":              "no-such-file",
		"submit --pool p --memory 512 true":   "no unit",
		"submit --pool p --env NOT_SET_ true": "not set",
		"submit --pool p --selector os true":  "KEY=VALUE",
		"trigger alocate --pool p":            `did you mean "allocate"`,
		"submit -f x --kernel k":              "--kernel describes a single task",
		"hosts update h":                      "pool label",
		"serve --tls-cert c":                  "tls-key",
		"help taks":                           "tasks",
		"completion tcsh":                     "tcsh",
		"init no-such-folder/muster.yaml":     "no-such-folder",
		"serve --config no-such-file":         "no-such-file",
		"serve --boot-dir no-such-folder":     "no-such-folder",
		"serve --url muster.example.com":      "--url",
		"agent --data-dir d --cpus many":      "--cpus",
		"agent --data-dir d --zone-choice me": "--zone-choice",
		"agent --data-dir d --pool p":         "MUSTER_TOKEN",
		"topology --sysroot no-such-folder":   "no-such-folder",
		"worker":                              "MUSTER_MONGO_URI",
	} {
		got := runMuster(t, "", strings.Fields(line)...)
		assert.Equal(t, exitBadInput, got.status, line)
		assert.Contains(t, got.stderr, want, line)
		assert.Empty(t, got.stdout, line)
	}
}

func TestPasswordsAreRefusedAsArgumentsAndNotEchoed(t *testing.T) {
	for _, uri := range []string{
		"mongodb://u:hunter2@127.0.0.1:1,127.0.0.1:2/db", "mongodb://u:hunter2/?x@127.0.0.1:1", "u:hunter2@127.0.0.1:1",
		"mongodb://127.0.0.1:1/?tlsCertificateKeyFilePassword=hunter2",
	} {
		for _, flag := range []string{"--mongo-uri", "--mongo-uri-file"} {
			got := runMuster(t, "", "worker", flag, uri)
			assert.Equal(t, exitBadInput, got.status, uri)
			assert.NotContains(t, got.stderr, "hunter2")
		}
	}
	assert.False(t, holdsPassword("mongodb://user@127.0.0.1:1,127.0.0.1:2/?replicaSet=rs0"))
}

func TestAdminTokenGoesOnlyToItsOwnServer(t *testing.T) {
	own := useServer(t, reply(model.Status{}))
	const other = "http://127.0.0.1:1"
	for _, c := range []struct{ url, token, wantURL, wantToken string }{
		{"", "", own, "admin-secret"},
		{own + "/", "", own, "admin-secret"},
		{"", "mine", own, "mine"},
		{other, "mine", other, "mine"},
		{other, "", "", ""},
		{own + "," + other, "", "", ""},
	} {
		t.Setenv("MUSTER_URL", c.url)
		t.Setenv("MUSTER_TOKEN", c.token)
		url, token, err := findServer()
		assert.Equal(t, c.wantURL == "", err != nil, c)
		assert.Equal(t, c.wantURL+" "+c.wantToken, url+" "+token, c)
	}
}

func TestRefusalsHaveTheirOwnExitStatus(t *testing.T) {
	for code, want := range map[int]int{401: 4, 403: 4, 404: 5, 409: 6, 413: 2, 422: 2, 429: 7, 500: 1, 503: 3} {
		useServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		assert.Equal(t, want, runMuster(t, "", "pools", "delete", "p").status, code)
	}
}

func TestAnAgentWithARefusedTokenExitsAsDenied(t *testing.T) {
	url := useServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	token := writeSimulationInput(t, "token", "wrong")
	got := runMuster(t, "", "agent", "--url", url, "--token-file", token, "--pool", "p", "--cgroup", "off", "--data-dir", t.TempDir())
	assert.Equal(t, exitDenied, got.status, got.stderr)
}

func TestUsersTextCannotControlTheTerminal(t *testing.T) {
	name := "é\x1b[2J\n\t\u202e\u009b"
	useServer(t, reply(model.Page[model.Task]{Items: []model.Task{{ID: "t1", Name: name}}}))
	table := runMuster(t, "", "tasks").stdout
	assert.Contains(t, table, `é\x1b[2J\n\t\u202e\u009b`)
	assert.Equal(t, 2, strings.Count(table, "\n"))

	var tasks []model.Task
	require.NoError(t, json.Unmarshal([]byte(runMuster(t, "", "tasks", "--json").stdout), &tasks))
	assert.Equal(t, name, tasks[0].Name)
}

func TestSubmitFlagsBecomeTheTask(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.JSONEq(t, `{"pool":"p","user":"ada","idempotency_key":"k","tasks":[{"name":"n","command":["ls","--wait"],
			"env":{"A":"1,b=2"},"cpus":0.5,"memory":"1GiB","devices":{"gpu":2},"selector":{"os":"linux"},"priority":-1,
			"timeout":"48h","retries":0,"depends_on":["t1","t2"],
			"boot":{"kernel":"k","initrds":["a","b"],"args":["console=ttyS0,9600"]}}]}`, string(body))
		reply(model.Receipt{Tasks: []string{"t3"}})(w, r)
	})
	got := runMuster(t, "", strings.Fields(`submit --pool p --user ada --idempotency-key k --name n --env A=1,b=2 --cpus 0.5
		--memory 1GiB --device gpu=2 --selector os=linux --priority -1 --timeout 2d --retries 0 --depends-on t1,t2
		--kernel k --initrd a --initrd b --kernel-arg console=ttyS0,9600 ls --wait`)...)
	assert.Equal(t, outcome{stdout: "t3\n"}, got)
}

func TestRefusedFieldsAreTracedToWhatTheUserWrote(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnprocessableEntity)
		_, _ = io.WriteString(w, `{"detail":"refused","errors":[{"location":"body.tasks[0].depends_on[0]","message":"unknown"}]}`)
	})
	assert.Contains(t, runMuster(t, "", "submit", "--pool", "p", "--depends-on", "x", "ls").stderr, "--depends-on: unknown")
	assert.Regexp(t, `stdin:3:\d+: .*unknown`, runMuster(t, "tasks:\n- command: ls\n  depends_on: [t-0123456789abcdef]\n", "submit", "--pool", "p", "-f", "-").stderr)
}

func TestRefusedBootFieldsNameTheirFlags(t *testing.T) {
	for field, flag := range map[string]string{"": "--kernel", ".kernel": "--kernel", ".initrds[1]": "--initrd", ".args[0]": "--kernel-arg"} {
		assert.Equal(t, flag, flagFor("body.tasks[0].boot"+field))
	}
}

func TestOneRefusedIDDoesNotStopTheRest(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("POST /api/v1/tasks/good/cancel", reply(model.Task{ID: "good", State: model.TaskCancelled}))
	useServer(t, mux.ServeHTTP)
	got := runMuster(t, "", "cancel", "bad", "good")
	assert.Equal(t, exitNotFound, got.status)
	assert.Equal(t, "good  cancelled\n", got.stdout)
}
