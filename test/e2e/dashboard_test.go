//go:build browser

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

const hostile = `"><img src=x onerror="hacked=1"></pre><script>hacked=1</script>{{.Proof}}`

func TestDashboardShowsEveryPageAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	f, gate := fleetOnSharedMongoDB(t), newGate(t)
	require.NoError(t, f.serve())
	b := newTab(t, f.url)
	b.open("/hosts")
	b.photograph("signin")
	b.signIn(f.read(t, "admin-token"))
	b.sees("main", "No hosts yet")
	for path, text := range map[string]string{"/": "No pools yet", "/tasks": "No tasks yet", "/users": "No users yet", "/costs": "No host time"} {
		b.open(path)
		b.sees("main", text)
		b.photograph("empty" + strings.ReplaceAll(path, "/", "-"))
	}

	lab := f.staticPool(t)
	machine := f.enrolTwoZones(t, lab)
	script := fmt.Sprintf(`printf '\033[31m%%s\033[0m\n\342\200\256\377%%0400d\n' '%s' 0; %s`, hostile, gate.script())
	running := f.submit(t, lab, script, "--name", hostile, "--cpus", "2", "--pin", "zone")
	f.awaitTask(t, running, model.TaskRunning)
	queued := f.submit(t, lab, "true", "--name", strings.Repeat("W", 100)+hostile, "--cpus", "4")
	blocked := f.submit(t, lab, "true", "--depends-on", queued)
	job := query[model.Job](t, f.shell, "trigger", "reconcile", "--pool", lab)

	pages := []struct{ name, path, text string }{
		{"fleet", "/", "Every machine that could run it is busy"}, {"pools", "/pools", lab}, {"pool", "/pools/" + lab, "It has 1 task queued"},
		{"hosts", "/hosts", machine.name}, {"host", "/hosts/" + machine.id, hostile}, {"tasks", "/tasks", hostile},
		{"task", "/tasks/" + running, hostile + "\n\ufffd\ufffd000"}, {"blocked", "/tasks/" + blocked, hostile}, {"users", "/users", "100%"},
		{"costs", "/costs", lab}, {"jobs", "/jobs", "reconcile"}, {"job", "/jobs/" + job.ID, "triggered by"}, {"events", "/events", "task.running"},
		{"unmatched", "/tasks?user=%22%3E%3Cimg%20src=x%3E", "Nothing matches"}, {"missing", "/tasks/%3Cimg%20src=x%3E", `There is no task "<img src=x>"`},
	}
	backgrounds := map[string]bool{}
	for width, scheme := range map[int64]string{1280: "light", 360: "dark"} {
		b.emulate(width, scheme)
		for _, page := range pages {
			b.open(page.path)
			b.sees("main", page.text)
			assert.False(t, act(b, chromedp.Evaluate[bool](`"hacked" in window || !!document.querySelector("main img, main script")`)), page.name)
			assert.LessOrEqual(t, act(b, chromedp.Evaluate[int64]("document.documentElement.scrollWidth")), width, page.name)
			assert.True(t, act(b, chromedp.Evaluate[bool](`performance.getEntriesByType("resource").every(r => r.name.startsWith(origin))`)), page.name)
			b.photograph(page.name + "-" + scheme)
		}
		backgrounds[act(b, chromedp.Evaluate[string]("getComputedStyle(document.body).backgroundColor"))] = true
	}
	assert.Len(t, backgrounds, 2, "light and dark differ")
	assert.Empty(t, act(b, chromedp.Evaluate[string]("document.cookie")))

	b.open("/hosts/" + machine.id)
	b.until(`document.querySelectorAll(".zone").length === 2 && document.querySelectorAll(".zone .pin0").length === 2`)

	require.Empty(t, b.takeComplaints())
	_, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerHTML = "<b>"`))
	require.ErrorContains(t, err, "TrustedHTML", "the content policy is in force")
	eventually(t, "the console shows the breach", func() bool { return len(b.takeComplaints()) > 0 })
}

func TestDashboardIsLiveAndWorksByKeyboard(t *testing.T) {
	t.Parallel()
	f, gate, never := fleetOnSharedMongoDB(t), newGate(t), newGate(t)
	require.NoError(t, f.serve())
	pool := f.localPool(t, "min_hosts: 1", "min_idle: 0s")
	b := newTab(t, f.url)
	b.open("/tasks")
	b.signIn(f.read(t, "admin-token"))

	b.tabTo("input[name=user]")
	b.press("half typed")
	task := f.submit(t, pool, "echo one; "+gate.script()+"; echo two; "+never.script(), "--name", "watched")
	b.sees("#list", "running")
	assert.Equal(t, "half typed", act(b, chromedp.Evaluate[string]("document.activeElement.value")), "a refresh keeps focus and input")

	b.activate("tbody th a")
	b.sees(".output", "one")
	gate.open(t)
	b.sees(".output", "one\ntwo\n")
	b.activate("#cancel")
	b.photograph("confirm")
	b.activate("#confirm .danger")
	b.sees("#why", "It was cancelled")
	host := f.awaitTask(t, task, model.TaskCancelled).Host

	b.open("/jobs?type=drawdown&state=failed")
	b.tabTo("#trigger select[name=job]")
	b.press("drawdown")
	b.activate("#trigger button")
	b.sees("#decisions", host)
	b.photograph("dry-run")
	triggered := func() bool { return strings.Contains(f.ok(t, "jobs", "--json"), "triggered by") }
	assert.False(t, triggered(), "a dry run queues nothing")
	b.activate("#for-real")
	b.sees("#title", "finished")
	assert.True(t, triggered())

	b.press("/" + host + "\r")
	b.sees("#why", "min_hosts")
	b.activate("#drain")
	b.activate("#confirm .danger")
	b.sees("#title", "terminated")

	f.server.stop(syscall.SIGTERM)
	b.sees("#offline", "The server does not answer")
	b.photograph("offline")
	require.NoError(t, f.serve())
	b.until(`document.querySelector("#offline").hidden`)
	b.activate("form[action='/signout'] button")
	b.until(`document.querySelector("#token")`)
}

func TestDashboardOfTheDemo(t *testing.T) {
	t.Parallel()
	demo := newShell().with("TMPDIR="+t.TempDir()).start(t, "demo", "--stay")
	require.NoError(t, demo.await("in another terminal"))
	link := regexp.MustCompile(`(http://\S+)(/signin\S+)`).FindStringSubmatch(demo.output())
	b := newTab(t, link[1])
	b.open(link[2])
	b.sees("#pools", "demo")
	b.until(`document.querySelector(".chart .busy .area").getAttribute("d")`)

	b.activate("form[action='/signout'] button")
	b.until(`document.querySelector("#token")`)
	b.open(link[2])
	b.sees("main", "has been used")

	require.NoError(t, demo.await("Staying up"))
	demo.pressCtrlC()
	demo.requireExit(t, 0)
}
