package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

const (
	wavePeriod = 15 * time.Second
	// Work stops being added while this much is queued, as it would be once someone drained the hosts.
	maxBacklog = 60
)

// keepBusy submits waves of work until the context ends, so that the dashboard has something to show.
func keepBusy(ctx context.Context, api *client.Client, out *screen) error {
	out.linef("\nStaying up, with waves of work from three users. The dashboard shows them; Ctrl-C removes everything.")
	for wave := 0; ; wave++ {
		pool, err := api.Pool(ctx, poolName)
		if err == nil && pool.Tasks[model.TaskQueued] < maxBacklog {
			_, err = api.Submit(ctx, newWave(wave))
		}
		if err != nil && ctx.Err() == nil {
			return errors.Wrap(err, "submitting more work")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wavePeriod):
		}
	}
}

// newWave is a build, its tests and a package. The sizes rise past what the pool may hold, and fall to almost nothing.
func newWave(number int) model.Submission {
	users, shards := []string{"ada", "ci", "grace"}, []int{6, 18, 26, 12, 4, 1, 0, 0, 2, 9, 14}
	steps := func(n int, verb string) model.Command {
		return shell(fmt.Sprintf(`i=0; while [ $((i += 1)) -le %d ]; do echo "$(date +%%T) %s $i of %d"; sleep 1; done`, n, verb, n))
	}
	tasks := []model.TaskSpec{{Name: "build", Command: steps(4, "compiling")}}
	last := model.TaskSpec{Name: "package", Command: steps(3, "packing"), DependsOn: []string{"build"}}
	for i := range shards[number%len(shards)] {
		test := model.TaskSpec{Name: fmt.Sprintf("test-%02d", i+1), Command: steps(12+i*7%18, "passed"), DependsOn: []string{"build"}}
		tasks, last.DependsOn = append(tasks, test), append(last.DependsOn, test.Name)
	}
	return model.Submission{Pool: poolName, User: users[number%len(users)], Tasks: append(tasks, last)}
}
