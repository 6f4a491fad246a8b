package units

import (
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/internal/fleet/fleettest"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

func populated(b *testing.B, shape fleettest.Shape, adjust ...func(*model.Pool)) (*Units, []fleettest.Pool) {
	defer debug.SetGCPercent(debug.SetGCPercent(30)) // as in a server
	f := fleettest.Open(b, mongotest.URI(b))
	u, err := Open(b.Context(), Deps{DB: f.DB, Fleet: f.Fleet, CI: f.CI})
	require.NoError(b, err)
	return u, fleettest.Populate(b, f, shape, adjust...)
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// pass runs allocate and drawdown for every pool, on as many workers as a process has for them.
func pass(b *testing.B, u *Units, pools []fleettest.Pool) {
	var group errgroup.Group
	group.SetLimit(4)
	for _, job := range []model.JobType{model.JobAllocate, model.JobDrawdown} {
		for _, pool := range pools {
			group.Go(func() error {
				_, err := u.RunNow(b.Context(), job, pool.Name)
				return err
			})
		}
	}
	require.NoError(b, group.Wait())
}

// The floor is one query for the hosts and one for the tasks, whose answers are counted and not decoded.
func BenchmarkPass(b *testing.B) {
	whole, pools := populated(b, fleettest.Shape{Pools: 100, Hosts: 10_000, Busy: 9000, Queued: 100_000})
	tenth, fewPools := populated(b, fleettest.Shape{Pools: 10, Hosts: 1000, Busy: 900, Queued: 10_000})
	read := func() {
		documents := 0
		for name, filter := range map[string]bson.M{"hosts": {}, "tasks": {"state": model.TaskQueued}} {
			cursor, err := whole.db.Database().Collection(name).Find(b.Context(), filter)
			require.NoError(b, err)
			for cursor.Next(b.Context()) {
				documents++
			}
		}
		require.Equal(b, 110_000, documents)
	}
	var floors, passes, tenths []float64
	b.ResetTimer()
	for range 9 {
		floors = append(floors, seconds(read))
		passes = append(passes, seconds(func() { pass(b, whole, pools) }))
		for range 3 {
			tenths = append(tenths, seconds(func() { pass(b, tenth, fewPools) }))
		}
	}
	b.ReportMetric(median(passes), "pass-s")
	b.ReportMetric(median(floors), "read-s")
	b.ReportMetric(median(passes)/median(floors), "times-the-read")
	b.ReportMetric(median(passes)/median(tenths), "times-a-tenth")
	b.ReportMetric(0, "ns/op")
}

// The whole drawdown job, from loading the pool to the commit, against one conditional write after another.
func BenchmarkRetire1000(b *testing.B) {
	const hosts = 1000
	u, pools := populated(b, fleettest.Shape{Pools: 10, Hosts: 10 * hosts}, func(p *model.Pool) { p.MinIdle = 0 })
	var ours, theirs []float64
	b.ResetTimer()
	for pair := range slices.Chunk(pools, 2) {
		ours = append(ours, seconds(func() {
			result, err := u.jobs[model.JobDrawdown].runNow(b.Context(), queue.Header{Pool: pair[0].Name}, "ada", model.Trigger{Cap: new(0)})
			require.NoError(b, err)
			require.Equal(b, "retired 1000 of 1000 hosts for a cap of 0", result.Summary)
		}))
		theirs = append(theirs, seconds(func() {
			for _, h := range pair[1].Hosts {
				result, err := u.db.Database().Collection("hosts").UpdateOne(b.Context(),
					bson.M{"_id": h.ID, "state": model.HostRunning}, bson.M{"$set": bson.M{"state": model.HostDecommissioned}})
				require.NoError(b, err)
				require.EqualValues(b, 1, result.ModifiedCount)
			}
		}))
	}
	b.ReportMetric(median(ours), "muster-s")
	b.ReportMetric(median(theirs), "one-by-one-s")
	b.ReportMetric(median(theirs)/median(ours), "times-sooner")
	b.ReportMetric(0, "ns/op")
}
