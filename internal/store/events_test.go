package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"

	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

// recordEvents commits a transaction for each size, and returns the events as they were published.
func recordEvents(t *testing.T, s *Store, sizes ...int) (events []model.Event) {
	s.Feeds.Events.Subscribe(func(e model.Event) { events = append(events, e) })
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range sizes {
		put(t, s, func(tx *Tx) {
			for i := range size {
				tx.Record(fmt.Sprint("type", random.IntN(4)), fmt.Sprint("t-", random.IntN(12)), []string{"", "a", "b"}[random.IntN(3)], fmt.Sprint("reason ", i))
			}
		})
	}
	return events
}

func TestBatchedEventsAreListedAsLoneOnesAre(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, mongotest.URI(t)), t.Context()
	events := recordEvents(t, s, 1, 2, 3, maxBatchEvents+1, 1, 1, 4, 2, 2, 3, 2, 2, 2, 30)
	assert.EqualValues(t, 15, must(s.db.Collection(eventsName).CountDocuments(ctx, bson.M{})))
	lone := s.db.Collection("lone")
	var documents []any
	for _, e := range events {
		documents = append(documents, e)
	}
	must(lone.InsertMany(ctx, documents))

	for _, f := range []model.Filter{
		{Limit: 25}, {}, {Pool: "a", Limit: 20}, {Pool: "a,", Limit: 30}, {Type: "type3,type1", Limit: 19}, {Subject: "t-1,t-7", Limit: 5}, {Subject: "none"},
		{Subject: "t-3", Type: "type0", Limit: 1}, {Pool: "b", Type: "type2", Limit: 1}, {Pool: "a,b", Type: "type0,type1", Subject: "t-2,t-5", Limit: 2},
	} {
		for _, f.Newest = range []bool{false, true} {
			for _, f.After = range []string{"", events[40].ID + "0", "zz"} {
				for more := true; more; more = f.After != "" {
					query := Matching(map[string]string{"pool": f.Pool, "subject": f.Subject, "type": f.Type})
					want := must(ListPage(ctx, lone, query, f, "_id", func(e *model.Event) string { return e.ID }))
					require.Equal(t, want, must(s.Events.List(ctx, f)), "%+v", f)
					f.After = want.Next
				}
			}
		}
	}

	assert.Equal(t, events[0].ID, must(s.Events.Oldest(ctx)))
	about := slices.DeleteFunc(slices.Clone(events), func(e model.Event) bool { return e.Type != "type1" || e.Subject != "t-2" && e.Subject != "t-9" })
	require.NotEmpty(t, about)
	assert.ElementsMatch(t, about, must(s.Events.About(ctx, []string{"t-9", "t-2"}, []string{"type1"})))
}

func TestPruneCountsEventsAndNotDocuments(t *testing.T) {
	t.Parallel()
	s := open(t, mongotest.URI(t))
	events := recordEvents(t, s, 1, 5, maxBatchEvents+2)
	for _, dryRun := range []bool{true, false} {
		assert.Equal(t, len(events), must(s.Prune(t.Context(), Cutoffs{Events: time.Now().Add(time.Hour)}, dryRun)).Events)
	}
	assert.Empty(t, must(s.Events.Oldest(t.Context())))
}

func TestLongReasonsEndABatch(t *testing.T) {
	t.Parallel()
	s := open(t, mongotest.URI(t))
	put(t, s, func(tx *Tx) {
		for range 6 {
			tx.Record("pool.updated", "a", "a", strings.Repeat("x", maxBatchReasonBytes/2))
		}
	})
	assert.EqualValues(t, 3, must(s.db.Collection(eventsName).CountDocuments(t.Context(), bson.M{})))
	assert.Len(t, must(s.Events.List(t.Context(), model.Filter{})).Items, 6)
}

// BenchmarkRecord reports the CPU time that an event costs MongoDB and this process, its share of the commit included.
func BenchmarkRecord(b *testing.B) {
	s := must(Open(b.Context(), mongotest.URI(b), clockwork.NewRealClock()))
	defer func() { assert.NoError(b, s.Close(b.Context())) }()
	cpu := func() (mongod, own float64) {
		var status struct {
			Process struct {
				User   int64 `bson:"user_time_us"`
				System int64 `bson:"system_time_us"`
			} `bson:"extra_info"`
		}
		require.NoError(b, s.db.RunCommand(b.Context(), bson.M{"serverStatus": 1}).Decode(&status))
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return float64(status.Process.User + status.Process.System), float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1000
	}
	for _, size := range []int{16, 256} {
		b.Run(fmt.Sprint(size, " in a transaction"), func(b *testing.B) {
			mongodBefore, ownBefore := cpu()
			for b.Loop() {
				require.NoError(b, s.Write(b.Context(), Reads{}, func(tx *Tx) error {
					for range size {
						tx.Record("task.assigned", tx.NewID(TaskID), "linux", "given to h-0123456789abcdef: the tightest fit")
					}
					return nil
				}))
			}
			mongod, own := cpu()
			b.ReportMetric((mongod-mongodBefore)/float64(b.N*size), "mongod-µs/event")
			b.ReportMetric((own-ownBefore)/float64(b.N*size), "own-µs/event")
		})
	}
}
