//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

const batchSize = 50

// script takes the journal, how long to work and an exit status. A short line is appended in one piece.
const script = `note() { echo "$1 $MUSTER_TASK_ID $MUSTER_ATTEMPT $MUSTER_HOST_ID $(date +%s%N) $2" >>"$0"; }
note start 0 && sleep "$1" && echo done && note end "$2" && exit "$2"`

// load submits tasks as a careful client would, and keeps what the API said of them.
type load struct {
	api, hasty *client.Client
	journal    string
	keys       atomic.Int64

	mutex    sync.Mutex
	receipts map[string]receipt
	glimpses map[string]model.Task // the first final state that was seen of a task
	repeats  int
	toppedUp time.Time
}

func (l *load) task(length time.Duration, status, retries, priority int) model.TaskSpec {
	return model.TaskSpec{Name: "work", Retries: &retries, Priority: priority,
		Command: model.Command{"/bin/sh", "-c", script, l.journal, fmt.Sprintf("%.3f", length.Seconds()), strconv.Itoa(status)}}
}

func (l *load) draw(random *rand.Rand) model.TaskSpec {
	length, status, retries := between(random, 20*time.Millisecond, 300*time.Millisecond), 0, 2
	if roll := random.IntN(100); roll == 0 {
		length = between(random, 4*time.Second, 8*time.Second)
	} else if roll < 10 {
		length = between(random, time.Second, 2*time.Second)
	}
	if random.IntN(10) == 0 {
		status = 1 + random.IntN(100)
	}
	if random.IntN(5) == 0 {
		retries = 0
	}
	return l.task(length, status, retries, 0)
}

func (l *load) submit(tasks ...model.TaskSpec) error {
	sent := time.Now()
	submission := model.Submission{Pool: poolName, IdempotencyKey: fmt.Sprint(l.keys.Add(1)), Tasks: tasks}
	answer, err := l.hasty.Submit(context.Background(), submission)
	if err != nil {
		answer, err = l.api.Submit(context.Background(), submission)
	}
	if err != nil {
		return errors.Errorf("submitting: %v", err)
	}
	if len(answer.Tasks) != len(tasks) {
		return errors.Errorf("a receipt for %d tasks names %d", len(tasks), len(answer.Tasks))
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for i, id := range answer.Tasks {
		l.receipts[id] = receipt{sent: sent, retries: *tasks[i].Retries}
	}
	if answer.Repeated {
		l.repeats++
	}
	return nil
}

// probe submits a task that goes to the front of the queue, and so starts as soon as scheduling works.
func (l *load) probe() error { return l.submit(l.task(0, 0, 2, 1)) }

// keepBusy asks for more than one machine's worth of work, at most every few seconds.
func (l *load) keepBusy() error {
	l.mutex.Lock()
	due := time.Since(l.toppedUp) > 5*time.Second
	if due {
		l.toppedUp = time.Now()
	}
	l.mutex.Unlock()
	if !due {
		return nil
	}
	var tasks []model.TaskSpec
	for range 40 {
		tasks = append(tasks, l.task(2*time.Second, 0, 2, 0))
	}
	return l.submit(tasks...)
}

// wave submits tasks over the span, and returns when they have left the queue.
func (l *load) wave(random *rand.Rand, size int, span time.Duration) error {
	var submissions errgroup.Group
	for left := size; left > 0; left -= batchSize {
		batch := make([]model.TaskSpec, min(left, batchSize))
		for i := range batch {
			batch[i] = l.draw(random)
		}
		submissions.Go(func() error { return l.submit(batch...) })
		time.Sleep(span * time.Duration(len(batch)) / time.Duration(size))
	}
	if err := submissions.Wait(); err != nil {
		return err
	}
	return l.awaitNone(model.TaskQueued)
}

func (l *load) awaitNone(states ...model.TaskState) error {
	return until(fmt.Sprintf("no task is %v", states), func() error {
		for _, state := range states {
			for task, err := range l.hasty.Tasks(context.Background(), model.Filter{Pool: poolName, State: string(state), Limit: 1}) {
				time.Sleep(300 * time.Millisecond)
				if err != nil {
					return err
				}
				return errors.Errorf("%s is %s: %s", task.ID, state, task.Reason)
			}
		}
		return nil
	})
}

// watch notes the latest results as they appear, so that one which is later undone or changed can be caught.
func (l *load) watch(ctx context.Context) {
	const page = 25
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		read := 0
		for task, err := range l.api.Tasks(ctx, model.Filter{Pool: poolName, State: string(model.TaskSucceeded), Newest: true, Limit: page}) {
			l.mutex.Lock()
			if _, seen := l.glimpses[task.ID]; err == nil && !seen {
				l.glimpses[task.ID] = task
			}
			l.mutex.Unlock()
			if read++; read == page {
				break
			}
		}
	}
}

// testify adds what the API has said, and what it says now.
func (l *load) testify(ctx context.Context, e *evidence) error {
	l.mutex.Lock()
	e.receipts, e.glimpses = maps.Clone(l.receipts), maps.Clone(l.glimpses)
	l.mutex.Unlock()
	e.results, e.endings = map[string]model.Task{}, map[string]int{}
	for task, err := range l.api.Tasks(ctx, model.Filter{Limit: 200}) {
		if err != nil {
			return err
		}
		e.results[task.ID] = task
	}
	for _, state := range []model.TaskState{model.TaskSucceeded, model.TaskFailed} {
		for event, err := range l.api.Events(ctx, model.Filter{Type: "task." + string(state), Limit: 500}) {
			if err != nil {
				return err
			}
			e.endings[event.Subject]++
		}
	}
	return nil
}
