package demo

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// The scripts print the CPUs that the kernel lets them use. The shared one ends after two changes, or gives up.
const (
	ownCPUs      = `awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/$$/status`
	pinnedScript = ownCPUs + " && sleep 2"
	sharedScript = `i=0 lines=0 last=
while [ $((i += 1)) -le 300 ]; do
	now=$(` + ownCPUs + `)
	[ "$now" = "$last" ] || { echo "$now"; last=$now; [ $((lines += 1)) -lt 3 ] || exit 0; }
	sleep 0.1
done
exit 1`
)

// showPin has a pinned task take a core from under a shared one.
func showPin(ctx context.Context, api *client.Client, out *screen) error {
	host, err := api.Host(ctx, machineName)
	if err != nil {
		return errors.Wrap(err, "reading the machine's topology")
	}
	if why := whyNoPin(host.Report); why != "" {
		out.linef("\nA pinned task would now move a shared one off its core, but %s.", why)
		return nil
	}
	out.linef("\nA pinned task gets a core of its own, and shared tasks move aside. Both print what the kernel allows them.\n")
	story := &pinStory{api: api, out: out, start: time.Now(), said: map[string][]string{}}
	if err := story.submit(ctx, model.TaskSpec{Name: "shared", Command: shell(sharedScript)}, func(now records) bool {
		return len(story.said["shared"]) > 0 || now.named("shared").State.Final()
	}); err != nil {
		return err
	}
	out.linef("        [ada submits a benchmark with --pin cores]")
	if err := story.submit(ctx, model.TaskSpec{Name: "benchmark", Command: shell(pinnedScript), Pin: model.PinCores}, func(now records) bool {
		return now.named("shared").State.Final() && now.named("benchmark").State.Final()
	}); err != nil {
		return err
	}
	shared, pinned := story.said["shared"], story.said["benchmark"]
	if err := pinVerdict(shared, pinned); err != nil {
		return err
	}
	out.linef("\nSummary")
	out.linef("  Pin     the shared task moved off CPU %s and back (%s), without a restart", pinned[0], strings.Join(shared, " -> "))
	return nil
}

func whyNoPin(report *model.HostReport) string {
	switch {
	case report == nil || !slices.Contains(report.Enforces, "affinity") && !slices.Contains(report.Enforces, "cpuset"):
		return "this system cannot bind a process to CPUs; Linux can"
	case len(report.Topology.CPUs) < 2:
		return "there is only one CPU here, and shared tasks always keep one"
	default:
		return ""
	}
}

// pinStory repeats what tasks print, as it arrives.
type pinStory struct {
	api   *client.Client
	out   *screen
	start time.Time
	names []string
	said  map[string][]string // by task name
}

func (s *pinStory) submit(ctx context.Context, task model.TaskSpec, until func(records) bool) error {
	if _, err := s.api.Submit(ctx, model.Submission{Pool: labName, User: "ada", Tasks: []model.TaskSpec{task}}); err != nil {
		return errors.Wrapf(err, "submitting the task %s", task.Name)
	}
	s.names = append(s.names, task.Name)
	var readErr error
	_, err := watch(ctx, s.api, labName, func(now records) bool { return readErr != nil || until(now) }, func(now records) {
		for _, name := range s.names {
			readErr = cmp.Or(readErr, s.tell(ctx, now.named(name)))
		}
	})
	return cmp.Or(err, readErr)
}

func (s *pinStory) tell(ctx context.Context, task model.Task) error {
	output, err := s.api.Output(ctx, task.ID, 0, 0)
	if err != nil {
		return errors.Wrap(err, "reading a task's output")
	}
	lines := strings.Split(string(output.Data), "\n")
	for told := len(s.said[task.Name]); told < len(lines)-1; told++ {
		s.said[task.Name] = append(s.said[task.Name], lines[told])
		s.out.linef("%5.1fs  %-11s  may use CPUs %s", time.Since(s.start).Seconds(), task.Name, lines[told])
	}
	return nil
}

// named returns the first task of that name, or the zero Task.
func (r records) named(name string) model.Task {
	if i := slices.IndexFunc(r.tasks, func(task model.Task) bool { return task.Name == name }); i >= 0 {
		return r.tasks[i]
	}
	return model.Task{}
}

// pinVerdict judges the CPU lists that the two tasks printed.
func pinVerdict(shared, pinned []string) error {
	if len(shared) == 3 && len(pinned) == 1 && shared[0] == shared[2] {
		aside, asideErr := protocol.ParseCPUList(shared[1])
		own, ownErr := protocol.ParseCPUList(pinned[0])
		if asideErr == nil && ownErr == nil && len(own) == 1 && !slices.Contains(aside, own[0]) {
			return nil
		}
	}
	return errors.Errorf("the shared task should have left the pinned CPU %q and come back, but it saw %q", pinned, shared)
}
