package cli

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/model"
)

// completions returns the words that a shell is offered at the end of the line, and "FILES" if it may add file names.
func completions(t *testing.T, line string) string {
	got := runMuster(t, "", append([]string{"__complete"}, strings.Split(line, " ")...)...)
	assert.Zero(t, got.status, line)
	assert.Regexp(t, `^Completion ended with directive: [\w, ]+\n$`, got.stderr, line)
	var words []string
	for offered := range strings.Lines(got.stdout) {
		if word, _, _ := strings.Cut(strings.TrimSpace(offered), "\t"); word == ":0" {
			words = append(words, "FILES")
		} else if !strings.HasPrefix(word, ":") {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func TestCompletionOffersWhatFits(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/api/v1/pools", reply(model.Page[model.PoolStatus]{Items: []model.PoolStatus{{Name: "lab"}, {Name: "linux"}}}))
	mux.Handle("/api/v1/hosts", reply(model.Page[model.Host]{Items: []model.Host{
		{ID: "h-1", Name: "rack1"}, {ID: "h-2"}, {ID: "h-3", Name: "$(date)"}, {ID: "h-4", Name: "a\nb"},
	}}))
	mux.HandleFunc("/api/v1/tasks", func(w http.ResponseWriter, r *http.Request) {
		tasks := []model.Task{{ID: "t-2"}, {ID: "t-1"}}
		if r.FormValue("state") != "" {
			tasks = tasks[:1]
		}
		reply(model.Page[model.Task]{Items: tasks})(w, r)
	})
	useServer(t, mux.ServeHTTP)
	settings := writeSimulationInput(t, "muster.yaml", simulatedSettings)
	for line, want := range map[string]string{
		"submit --pool ":          "lab linux",
		"pools delete li":         "linux",
		"pools delete linux ":     "",
		"logs ":                   "t-2 t-1",
		"cancel ":                 "t-2",
		"why ":                    "lab linux rack1 h-2 t-2",
		"hosts drain ":            "rack1 h-2",
		"hosts drain rack1 ":      "h-2",
		"tasks --host h-1":        "h-1",
		"tasks --state queued,ru": "queued,running",
		"trigger re":              "reconcile remap",
		"jobs --type dr":          "drawdown",
		"submit --pin ":           "none cores zone exclusive",
		"status --log-format ":    "text json",
		"submit --cpus ":          "",
		"status ":                 "",
		"apply ":                  "FILES",
		"serve --config ":         "FILES",

		"simulate --config " + settings + " --pool ": "linux other",
	} {
		assert.Equal(t, want, completions(t, line), line)
	}
}

func TestCompletionIsQuietWithoutAServer(t *testing.T) {
	var asked atomic.Int32
	useServer(t, func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	assert.Empty(t, completions(t, "logs "))
	assert.EqualValues(t, 1, asked.Load())

	useServer(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	assert.Empty(t, completions(t, "logs "))

	t.Setenv("MUSTER_DATA_DIR", t.TempDir())
	assert.Empty(t, completions(t, "logs "))
}

func TestEachShellGetsItsScript(t *testing.T) {
	for shell, want := range map[string]string{"bash": "complete -o default", "zsh": "#compdef muster", "fish": "complete -c muster"} {
		assert.Contains(t, runMuster(t, "", "completion", shell).stdout, want)
	}
}
