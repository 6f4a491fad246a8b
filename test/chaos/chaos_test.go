//go:build chaos

package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

var (
	seed       = flag.Uint64("seed", 1, "chooses the faults and the tasks")
	taskCount  = flag.Int("tasks", 20000, "how many tasks to submit, beside a probe after each fault")
	faultCount = flag.Int("faults", 300, "how many faults to inject")
)

const (
	waveSize = 1250
	// lull is the least time between one wave's leaving the queue and the next, in which hosts are retired.
	lull = 4 * time.Second
)

func TestMain(m *testing.M) {
	url := os.Getenv(providerVariable)
	if url == "" {
		os.Exit(m.Run())
	}
	if err := runPlugin(url); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// trial is one run.
type trial struct {
	*installation
	load     *load
	election sync.Mutex

	mutex sync.Mutex
	harms []harm
}

func TestChaos(t *testing.T) {
	require.GreaterOrEqual(t, *faultCount, len(kinds()), "-faults must allow for one of each kind")
	require.GreaterOrEqual(t, *taskCount, 100, "-tasks must be enough to keep hosts busy")
	r := &trial{installation: install(t, keptOnFailure(t))}
	r.load = &load{api: r.api, hasty: r.hasty, journal: filepath.Join(r.dir, "journal"), receipts: map[string]receipt{}, glimpses: map[string]model.Task{}}
	plan, began := planFaults(rand.New(rand.NewPCG(*seed, 1)), *faultCount), time.Now()
	t.Logf("seed %d, from %s, in %s", *seed, clock(began), r.dir)

	go r.load.watch(t.Context())
	if left := r.play(t, plan); left > 0 {
		t.Errorf("interrupted with %d faults to go, so the verdict is on a part of the run", left)
		plan = plan[:len(plan)-left]
	}
	assert.NoError(t, r.load.awaitNone(model.TaskQueued, model.TaskAssigned, model.TaskRunning, model.TaskQueued))
	assert.NoError(t, r.awaitRest())
	if r.provider.awaitsLaunch() { // the pool has not had to grow since the fault
		assert.NoError(t, r.load.probe())
		assert.NoError(t, r.load.awaitNone(model.TaskQueued, model.TaskAssigned, model.TaskRunning, model.TaskQueued))
		assert.NoError(t, r.awaitRest())
	}

	v := judge(r.gather(t, plan))
	r.summarise(t, v, time.Since(began))
	for _, b := range v.breaches[:min(len(v.breaches), 100)] {
		t.Errorf("%s: %s", b.promise, b.detail)
	}
	check := exec.CommandContext(t.Context(), r.binary, "check")
	check.Env = r.env
	output, err := check.CombinedOutput()
	assert.NoError(t, err, "muster check")
	t.Logf("muster check: %s", output)
}

// play has the load rise and fall in waves, each with its part of the faults. On a slow machine a wave takes longer,
// and the later faults wait for it. An interrupt makes a wave the last, and then some faults are left.
func (r *trial) play(t *testing.T, plan []*fault) (left int) {
	interrupted, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	defer stop()
	var faults sync.WaitGroup
	defer faults.Wait()
	random, waves := rand.New(rand.NewPCG(*seed, 2)), max(2, *taskCount/waveSize)
	period := plan[len(plan)-1].at/time.Duration(waves) + 1
	for wave := 0; wave < waves && interrupted.Err() == nil; wave++ {
		began, from := time.Now(), time.Duration(wave)*period
		var load sync.WaitGroup
		load.Go(func() {
			assert.NoError(t, r.load.wave(random, (*taskCount+wave)/waves, period/5))
			if wave < waves-1 {
				time.Sleep(max(lull, period-time.Since(began)))
			}
		})
		for ; len(plan) > 0 && plan[0].at < from+period; plan = plan[1:] {
			f := plan[0]
			time.Sleep(f.at - from - time.Since(began))
			faults.Go(func() { r.strike(t, f) })
		}
		load.Wait()
	}
	return len(plan)
}

func (r *trial) strike(t *testing.T, f *fault) {
	f.began = time.Now()
	assert.NoError(t, f.inject(r, f), f.name)
	f.end = time.Now()
	t.Logf("%s to %s  %s  %s", clock(f.began), clock(f.end), f.name, f.victim)
	assert.NoError(t, r.load.probe())
}

func keptOnFailure(t *testing.T) string {
	dir, err := os.MkdirTemp("", "muster-chaos-")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the logs, the journal and the databases are kept in %s", dir)
		} else {
			assert.NoError(t, os.RemoveAll(dir))
		}
	})
	return dir
}

// awaitRest waits for the pool to give back every machine, and to finish with the tasks of those that were lost.
func (r *trial) awaitRest() error {
	return until("the pool is at rest", func() error {
		if machines := r.provider.running(); len(machines) > 0 {
			return errors.Errorf("%d machines run", len(machines))
		}
		return r.load.awaitNone(model.TaskQueued, model.TaskAssigned, model.TaskRunning)
	})
}

func (r *trial) gather(t *testing.T, plan []*fault) evidence {
	e := evidence{harms: r.harms, faults: plan}
	require.NoError(t, r.load.testify(context.Background(), &e))
	journal, err := os.ReadFile(r.load.journal)
	require.NoError(t, err)
	e.runs, err = readJournal(string(journal))
	require.NoError(t, err)
	e.books = r.provider.books()
	return e
}

// summarise also fails a run in which too little happened for its verdict to mean anything.
func (r *trial) summarise(t *testing.T, v verdict, took time.Duration) {
	t.Logf("seed %d: %d tasks and %d faults in %s, with %d breaches", *seed, len(v.receipts), len(v.faults), took.Round(time.Second), len(v.breaches))
	t.Logf("tasks: %d ran again, %d of them beside the earlier run; %d failed with their hosts; %d results read twice; %d submissions stored before their retry",
		v.reruns, v.overlaps, v.givenUp, len(v.glimpses), r.load.repeats)
	p := r.provider
	p.mutex.Lock()
	defer p.mutex.Unlock()
	t.Logf("machines: %d launched, %d retired by scale-down, at most %d of %d at once; %d launches throttled, %d launch replies lost, %d listings late",
		len(v.books), v.retired, v.mostMachines, maxHosts, p.throttled.hits, p.mute.hits, p.lagging.hits)
	sorted := slices.Sorted(slices.Values(v.resumptions))
	t.Logf("scheduling resumed in %.1f s at the median, and %.1f s at worst", sorted[len(sorted)/2].Seconds(), sorted[len(sorted)-1].Seconds())
	for _, k := range kinds() {
		var times []time.Duration
		for i, f := range v.faults {
			if f.name == k.name {
				times = append(times, v.resumptions[i])
			}
		}
		if len(times) == 0 {
			t.Errorf("no fault was of the kind %q", k.name)
			continue
		}
		t.Logf("  %-28s %3d times, at worst %4.1f s", k.name, len(times), slices.Max(times).Seconds())
	}
	assert.Positive(t, v.retired, "no machine was retired by scale-down")
	assert.Positive(t, min(p.throttled.hits, p.mute.hits, p.lagging.hits), "one of the provider's faults met no call")
}
