package queue

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/event"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

// Run these with -benchtime 1x. They compare this package with plain Amboy.

// starter enqueues a job, and returns when it has started.
type starter func()

func startPlain(b *testing.B, db *mongo.Database, name Name, wait time.Duration) starter {
	opts := amboyOptions(db, name, standardTiming())
	opts.DB.WaitInterval = wait
	q, started := openPlain(b, opts), make(chan struct{}, 1)
	require.NoError(b, startWithoutRace(b.Context(), q))
	return func() {
		require.NoError(b, q.Put(b.Context(), newPlainJob(func(context.Context) { started <- struct{}{} })))
		receive(b, started)
	}
}

type setUp struct {
	name  string
	start func(*testing.B, *mongo.Database) starter
}

// setUps are whole processes, each with both queues.
func setUps() []setUp {
	all := []setUp{{"muster", func(b *testing.B, db *mongo.Database) starter {
		p := openProcess(b, db, clockwork.NewRealClock(), standardTiming()).start()
		return func() {
			require.NoError(b, p.types[plan].Ensure(b.Context(), Header{Pool: "a"}))
			p.next().finish(nil)
		}
	}}}
	for _, wait := range []time.Duration{waitInterval, time.Millisecond, 100 * time.Microsecond} {
		all = append(all, setUp{fmt.Sprintf("plain-%s", wait), func(b *testing.B, db *mongo.Database) starter {
			startPlain(b, db, Provider, wait)
			return startPlain(b, db, Control, wait)
		}})
	}
	return all
}

// From an event to its job's start after half a minute of idleness, and the longest time between two polls, which is
// what a retry or a takeover can wait.
func BenchmarkStartAfterIdle(b *testing.B) {
	const processes, idle = 5, 30 * time.Second
	var (
		mutex   sync.Mutex
		running sync.WaitGroup
		waits   = map[string][]time.Duration{}
		longest = map[string]time.Duration{}
	)
	for _, s := range setUps() {
		for range processes {
			var last time.Time
			monitor := &event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) {
				if collection, _ := e.Command.Lookup("aggregate").StringValueOK(); collection == "control.jobs" {
					mutex.Lock()
					defer mutex.Unlock()
					if !last.IsZero() {
						longest[s.name] = max(longest[s.name], time.Since(last))
					}
					last = time.Now()
				}
			}}
			startJob := s.start(b, connect(b, mongotest.URI(b), options.Client().SetMonitor(monitor)))
			running.Go(func() {
				time.Sleep(idle + rand.N(time.Second))
				began := time.Now()
				startJob()
				mutex.Lock()
				defer mutex.Unlock()
				waits[s.name] = append(waits[s.name], time.Since(began))
			})
		}
	}
	running.Wait()
	mutex.Lock()
	defer mutex.Unlock()
	for name, all := range waits {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*1000, name+"-median-ms")
		b.ReportMetric(longest[name].Seconds(), name+"-poll-gap-s")
	}
}

// cpuTime is what this process and mongod have used.
func cpuTime(b *testing.B, db *mongo.Database) time.Duration {
	var own syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	status, err := db.RunCommand(b.Context(), bson.M{"serverStatus": 1}).Raw()
	require.NoError(b, err)
	micros := status.Lookup("extra_info", "user_time_us").AsInt64() + status.Lookup("extra_info", "system_time_us").AsInt64()
	return time.Duration(own.Utime.Nano()+own.Stime.Nano()) + time.Duration(micros)*time.Microsecond
}

// The processor time of the queues and mongod together, in the ten seconds after a job.
func BenchmarkIdleCost(b *testing.B) {
	const idle = 10 * time.Second
	for _, s := range setUps() {
		b.Run(s.name, func(b *testing.B) {
			db := connect(b, mongotest.URI(b))
			s.start(b, db)()
			before := cpuTime(b, db)
			time.Sleep(idle)
			b.ReportMetric(100*(cpuTime(b, db)-before).Seconds()/idle.Seconds(), "%core")
		})
	}
}

// From a process's loss of its connection, just after it took a job, to another's start on that job.
func BenchmarkTakeover(b *testing.B) {
	for _, released := range []bool{false, true} {
		b.Run(fmt.Sprint("released=", released), func(b *testing.B) {
			uri := mongotest.URI(b)
			dead, heir := newProcess(b, uri, standardTiming()), newProcess(b, uri, standardTiming())
			dead.put(call, "a")
			require.NotNil(b, dead.queues[Provider].Next(b.Context()))
			require.NoError(b, dead.db.Client().Disconnect(b.Context()))
			died := time.Now()
			if released {
				heir.ReleaseLocksOf(b.Context(), dead.LockOwner())
			}
			heir.start().next().finish(nil)
			b.ReportMetric(time.Since(died).Seconds(), "s")
		})
	}
}

// How many of a server's jobs a dedicated worker runs.
func BenchmarkWorkersShare(b *testing.B) {
	const jobs = 100
	for _, detected := range []bool{false, true} {
		b.Run(fmt.Sprint("detected=", detected), func(b *testing.B) {
			uri := mongotest.URI(b)
			server, worker := newProcess(b, uri, standardTiming()), newProcess(b, uri, standardTiming())
			var onServer, onWorker atomic.Int64
			counted := server.count(&onServer)
			worker.count(&onWorker)
			worker.Dedicate()
			server.start()
			worker.start()
			server.queues[Provider].workerIsUp.Store(detected)
			for i := range jobs {
				require.NoError(b, counted.Ensure(b.Context(), Header{Pool: fmt.Sprint(i)}))
				time.Sleep(20 * time.Millisecond)
			}
			require.Eventually(b, func() bool { return onServer.Load()+onWorker.Load() == jobs }, patience, 10*time.Millisecond)
			b.ReportMetric(100*float64(onWorker.Load())/jobs, "%jobs")
		})
	}
}

// What a job takes to store, and what lists and stats cost on a queue of the size that trimming leaves.
func BenchmarkStoredJobs(b *testing.B) {
	p := newProcess(b, mongotest.URI(b), standardTiming())
	m := p.queues[Control]
	for i := range jobsKept {
		p.put(plan, fmt.Sprint(i%20))
		require.NoError(b, m.Complete(b.Context(), m.Next(b.Context())))
	}
	one, err := m.collection.FindOne(b.Context(), bson.M{}).Raw()
	require.NoError(b, err)
	b.ReportMetric(float64(len(one)), "B/job")
	for unit, read := range map[string]func(){
		"list-ms": func() { require.Len(b, p.list(model.Filter{Pool: "7"}), jobsKept/20) },
		"stats-ms": func() {
			_, err := p.Stats(b.Context())
			require.NoError(b, err)
		},
		"plain-list-ms":  func() { require.Equal(b, jobsKept, drain(m.Results(b.Context()))) },
		"plain-stats-ms": func() { require.Equal(b, jobsKept, drain(m.JobInfo(b.Context()))) },
	} {
		const times = 10
		began := time.Now()
		for range times {
			read()
		}
		b.ReportMetric(time.Since(began).Seconds()*1000/times, unit)
	}
}

func drain[T any](items <-chan T) (count int) {
	for range items {
		count++
	}
	return count
}
