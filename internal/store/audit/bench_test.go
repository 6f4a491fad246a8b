package audit_test

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"

	"github.com/musterfleet/muster/internal/fleet/fleettest"
	"github.com/musterfleet/muster/internal/store/audit"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
)

var finishedTasks = flag.Int("finished", 100000, "finished tasks in BenchmarkCheck")

// BenchmarkCheck also reports the longest part, which must fit in a transaction, and the largest heap after a part.
func BenchmarkCheck(b *testing.B) {
	f := fleettest.Open(b, mongotest.URI(b))
	s := fleettest.NewSample(b, f, fleettest.NewGitHub(b))
	splitEvents(b, s)
	fleettest.Populate(b, f, fleettest.Shape{Pools: 100, Hosts: 10000, Busy: 2000, Queued: 2000})
	db, original := f.DB.Database(), s.IDs["succeeded"]
	replicate(b, db.Collection("tasks"), bson.M{"_id": original}, "_id")
	replicate(b, db.Collection("events"), bson.M{"subject": original}, "_id", "subject")

	var longest time.Duration
	var heap uint64
	for b.Loop() {
		runtime.GC()
		for part, more := (model.Audit{}), true; more; more = part.Next != "" {
			began := time.Now()
			var err error
			part, err = audit.Part(b.Context(), f.DB, part.Next)
			require.NoError(b, err)
			require.Empty(b, part.Breaches)
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			longest, heap = max(longest, time.Since(began)), max(heap, memory.HeapAlloc)
		}
	}
	b.ReportMetric(longest.Seconds(), "longest-part-s")
	b.ReportMetric(float64(heap)/float64(model.MiB), "heap-MiB")
}

// replicate copies the documents once for each finished task, and numbers the copies in the fields.
func replicate(b *testing.B, collection *mongo.Collection, filter bson.M, fields ...string) {
	cursor, err := collection.Find(b.Context(), filter)
	require.NoError(b, err)
	var originals []bson.D
	require.NoError(b, cursor.All(b.Context(), &originals))
	var batch []any
	for i := range *finishedTasks {
		for _, original := range originals {
			document := slices.Clone(original)
			for j, element := range document {
				if slices.Contains(fields, element.Key) {
					document[j].Value = fmt.Sprintf("%s.%08d", element.Value, i)
				}
			}
			batch = append(batch, document)
		}
		if len(batch) >= 10000 || i == *finishedTasks-1 {
			_, err := collection.InsertMany(b.Context(), batch)
			require.NoError(b, err)
			batch = nil
		}
	}
}
