// Package queue runs Muster's jobs on Amboy's MongoDB queues. It knows how a job is stored and run, and nothing of
// what any job does or takes.
//
// Open a Queue, Register each type of job with its own arguments and handler, and then Start:
//
//	type drawdownArgs struct {
//		queue.Header `bson:",inline"`
//		Hosts        int `bson:"hosts"`
//	}
//
//	drawdown := queue.Register(q, queue.Kind{Name: "drawdown", Queue: queue.Control, TimeLimit: time.Minute, Attempts: 2}, run)
//	err := drawdown.Ensure(ctx, drawdownArgs{Header: queue.Header{Pool: "linux", Cause: "a cap"}, Hosts: 3})
//
// Two jobs of one type and pool never run at once. Queued jobs outlive an upgrade, and processes of two releases may
// share a queue, so a job's arguments may only gain optional fields.
//
// Whatever goes round Amboy is in the files named workaround_*.go, each with its reason. workaround_test.go shows what
// plain Amboy does instead, and benchmark_test.go measures it.
//
// Its API is not promised between releases.
package queue
