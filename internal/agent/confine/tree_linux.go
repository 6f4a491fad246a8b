package confine

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/internal/agent/proc"
)

// maxPasses bounds the work for a task that keeps giving its new threads other CPUs.
const maxPasses = 20

// moveTrees sets the affinity of every thread of the tasks. One that is created meanwhile may have inherited the old
// one, so it looks again until it finds nothing to change.
func moveTrees(tasks []Task) (failure error) {
	seen := map[int]bool{}
	for pass := 0; pass < maxPasses && len(tasks) > 0; pass++ {
		table, err := readProcesses()
		if err != nil {
			return err
		}
		tasks = slices.DeleteFunc(tasks, func(task Task) bool {
			moved, err := moveProcesses(table.treeOf(task), task.Limits.CPUs, seen)
			if err != nil {
				failure = err
			}
			return !moved
		})
	}
	return failure
}

func moveProcesses(pids []int, list string, seen map[int]bool) (moved bool, failure error) {
	wanted, err := parseMask(list)
	if err != nil {
		return false, err
	}
	for _, pid := range pids {
		threads, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task") // it may have ended
		for _, entry := range threads {
			thread, err := strconv.Atoi(entry.Name())
			if err != nil || seen[thread] {
				continue
			}
			seen[thread] = true
			if current, err := affinity(thread); err != nil || current == wanted {
				continue
			}
			moved = true
			if err := setAffinity(thread, &wanted); err != nil && !errors.Is(err, unix.ESRCH) {
				failure = errors.Wrapf(err, "moving process %d to CPUs %s", pid, list)
			}
		}
	}
	return moved, failure
}

// processes is a snapshot of the machine's processes, shared by all the tasks that are moved together.
type processes struct {
	byPID        map[int]proc.Info
	children     map[int][]int
	environments map[int][]byte
}

func readProcesses() (*processes, error) {
	all, err := proc.List()
	table := &processes{byPID: map[int]proc.Info{}, children: map[int][]int{}, environments: map[int][]byte{}}
	for _, p := range all {
		table.byPID[p.PID], table.children[p.Parent] = p, append(table.children[p.Parent], p.PID)
	}
	return table, err
}

// treeOf finds a task's process group, its daemons, and the descendants of both.
func (t *processes) treeOf(task Task) (tree []int) {
	leader, running := t.byPID[task.Leader]
	if supervisor := task.Supervisor; !running || leader.Parent != supervisor.PID || t.byPID[supervisor.PID].Start != supervisor.Start {
		return nil // the pid may be someone else's by now
	}
	found := map[int]bool{}
	add := func(pid int) {
		if !found[pid] {
			found[pid], tree = true, append(tree, pid)
		}
	}
	for pid, p := range t.byPID {
		// A process that loses its parent is adopted by an ancestor of the supervisor, which started before the
		// supervisor did.
		orphan := p.Start >= leader.Start && p.Parent != leader.Parent && t.byPID[p.Parent].Start <= task.Supervisor.Start
		if pid == leader.PID || p.Group == leader.PID || orphan && t.marked(pid, task.Mark) {
			add(pid)
		}
	}
	for i := 0; i < len(tree); i++ {
		for _, child := range t.children[tree[i]] {
			add(child)
		}
	}
	return tree
}

func (t *processes) marked(pid int, mark string) bool {
	environment, known := t.environments[pid]
	if !known {
		environment, _ = os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ") // unreadable if it is another user's, and so not the task's
		t.environments[pid] = environment
	}
	return mark != "" && bytes.Contains(environment, []byte(mark)) && slices.Contains(strings.Split(string(environment), "\x00"), mark)
}
