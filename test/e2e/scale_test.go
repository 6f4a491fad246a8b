package e2e

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	processes "github.com/shirou/gopsutil/v3/process"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

var restFor = flag.Duration("rest", 5*time.Minute, "how long BenchmarkAtRest measures for")

func trivialTasks(n int) []model.TaskSpec {
	tasks := make([]model.TaskSpec, n)
	for i := range tasks {
		tasks[i].Command = model.Command{"true"}
	}
	return tasks
}

func applyMany(b testing.TB, api *client.Client, provider model.Provider, n int) (names []string) {
	pools := make([]model.Pool, n)
	for i := range pools {
		pools[i] = model.NewPool(fmt.Sprint(provider, i), provider)
		names = append(names, pools[i].Name)
	}
	applyPools(b, api, pools...)
	return names
}

// family returns a process and all that descend from it.
func family(pid int) []*processes.Process {
	members := []*processes.Process{{Pid: int32(pid)}}
	all, _ := processes.Processes()
	for i := 0; i < len(members); i++ {
		for _, other := range all {
			if parent, err := other.Ppid(); err == nil && parent == members[i].Pid {
				members = append(members, other)
			}
		}
	}
	return members
}

func cpuSeconds(b testing.TB, members ...*processes.Process) (seconds float64) {
	for _, p := range members {
		times, err := p.Times()
		require.NoError(b, err)
		seconds += times.User + times.System
	}
	return seconds
}

func residentMiB(b testing.TB, p *processes.Process) float64 {
	memory, err := p.MemoryInfo()
	require.NoError(b, err)
	return float64(memory.RSS) / float64(model.MiB)
}

// bareTransactions returns how many a second the fleet's mongod commits of two conditional updates each, at the
// number of clients that suits it best.
func bareTransactions(b *testing.B, f *fleet) (best float64) {
	connection, err := mongo.Connect(b.Context(), options.Client().ApplyURI(f.read(b, "mongo/uri")))
	require.NoError(b, err)
	defer func() { _ = connection.Disconnect(context.Background()) }()
	for _, clients := range []int{8, 32} {
		collection := connection.Database("floor").Collection(strconv.Itoa(clients))
		var committed atomic.Int64
		var group errgroup.Group
		for i := range 2 * clients {
			_, err := collection.InsertOne(b.Context(), bson.M{"_id": i, "rev": 0})
			require.NoError(b, err)
		}
		began := time.Now()
		for i := range clients {
			group.Go(func() error {
				return connection.UseSession(b.Context(), func(session mongo.SessionContext) (err error) {
					for rev := 0; err == nil && time.Since(began) < 3*time.Second; rev++ {
						_, err = session.WithTransaction(session, func(ctx mongo.SessionContext) (any, error) {
							if _, err := collection.UpdateOne(ctx, bson.M{"_id": 2 * i, "rev": rev}, bson.M{"$inc": bson.M{"rev": 1}}); err != nil {
								return nil, err
							}
							return collection.UpdateOne(ctx, bson.M{"_id": 2*i + 1, "rev": rev}, bson.M{"$inc": bson.M{"rev": 1}})
						}, options.Transaction().SetWriteConcern(writeconcern.Majority()))
						committed.Add(1)
					}
					return err
				})
			})
		}
		require.NoError(b, group.Wait())
		best = max(best, float64(committed.Load())/time.Since(began).Seconds())
	}
	return best
}

func requireAllSucceeded(b testing.TB, api *client.Client, pool string, want int) {
	found := 0
	for task, err := range api.Tasks(b.Context(), model.Filter{Pool: pool, Limit: 1000}) {
		require.NoError(b, err)
		require.True(b, task.State == model.TaskSucceeded && len(task.Attempts) == 1, "%+v", task)
		found++
	}
	require.Equal(b, want, found)
}

func reportRatio(b *testing.B, unit string, ours, theirs, ratio float64) {
	b.ReportMetric(ours, "muster-"+unit)
	b.ReportMetric(theirs, "other-"+unit)
	b.ReportMetric(ratio, "ratio")
	b.ReportMetric(0, "ns/op")
}

// The server's greatest resident size, from the first enrolment until, with all connected, each has had two long polls run out.
func BenchmarkServerMemory(b *testing.B) {
	const machines = 10_000
	f, api := benchFleet(b)
	pools, server := applyMany(b, api, model.ProviderStatic, 100), family(f.server.cmd.Process.Pid)[0]
	peak := watchPeak(b, func() float64 { return residentMiB(b, server) })
	agents := simulate(b, f.url, f.read(b, "admin-token"), pools, machines, 4)
	before, began, polled := cpuSeconds(b, server), time.Now(), agents.polls.Load()
	require.Eventually(b, func() bool { return agents.polls.Load() >= polled+2*machines }, 5*time.Minute, time.Second)
	b.ReportMetric(100*(cpuSeconds(b, server)-before)/time.Since(began).Seconds(), "server-%-of-a-core")
	b.ReportMetric(peak(), "peak-MiB")
	b.ReportMetric(0, "ns/op")
	for host, err := range api.Hosts(b.Context(), model.Filter{Limit: 1000}) {
		require.NoError(b, err)
		require.Equal(b, model.HostRunning, host.State)
	}
}

// watchPeak takes readings until the function that it returns is called.
func watchPeak(b testing.TB, read func() float64) func() float64 {
	ctx, stop := context.WithCancel(b.Context())
	result := make(chan float64, 1)
	go func() {
		peak := 0.0
		defer func() { result <- peak }()
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			peak = max(peak, read())
		}
	}()
	return func() float64 {
		stop()
		return <-result
	}
}

// The server and its mongod over five minutes, which is how often each empty cloud pool is listed.
func BenchmarkAtRest(b *testing.B) {
	f, api := benchFleet(b)
	applyMany(b, api, model.ProviderLocal, 100)
	time.Sleep(20 * time.Second) // the jobs that applying them caused
	members := family(f.server.cmd.Process.Pid)
	server, mongod, began := cpuSeconds(b, members[0]), cpuSeconds(b, members[1:]...), time.Now()
	time.Sleep(*restFor)
	server, mongod = cpuSeconds(b, members[0])-server, cpuSeconds(b, members[1:]...)-mongod
	b.ReportMetric(100*(server+mongod)/time.Since(began).Seconds(), "%-of-a-core")
	b.ReportMetric(100*mongod/time.Since(began).Seconds(), "mongod-%")
	b.ReportMetric(0, "ns/op")
}
