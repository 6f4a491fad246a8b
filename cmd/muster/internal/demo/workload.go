package demo

import (
	"fmt"
	"strconv"
	"time"

	"github.com/musterfleet/muster/model"
)

const (
	poolName   = "demo"
	searches   = 16
	searchSpan = 5000
)

// The scripts use only POSIX tools. Each also sleeps, because the work alone would be over too soon to watch.
const (
	searchScript = `awk -v from="$FROM" -v to="$TO" 'BEGIN {
	for (n = from; n < to; n++) {
		prime = n > 1
		for (d = 2; prime && d * d <= n; d++) prime = n % d != 0
		found += prime
	}
	print found " primes from " from " to " to
}' && sleep "$PAUSE"`
	setupScript = `awk 'BEGIN { for (i = 1; i <= 20000; i++) print i * 7919 % 20011 }' > numbers`
)

func newPool() model.Pool {
	pool := model.NewPool(poolName, model.ProviderLocal)
	pool.MaxHosts = 4
	pool.Sizes = []model.Size{{Name: "small", Resources: model.Resources{CPUs: 4 * model.Core, Memory: 4 * model.GiB}, Price: 0.17}}
	pool.IdleTimeout = model.Duration(3 * time.Second)
	pool.MinIdle = model.Duration(time.Second)
	pool.Local = &model.LocalSettings{BootTime: model.Duration(2 * time.Second)}
	return pool
}

func newBurst() model.Submission {
	var tasks []model.TaskSpec
	for i := range searches {
		tasks = append(tasks, search(i))
	}
	tasks = append(tasks,
		member("data-sort", "sort -n numbers > sorted"),
		member("data-check", "sort -nc sorted && wc -l < sorted"),
		member("data-digest", "cksum sorted"),
	)
	report := model.TaskSpec{Name: "report", Command: shell(`echo "all done at $(date)" && sleep 1`)}
	for _, task := range tasks {
		report.DependsOn = append(report.DependsOn, task.Name)
	}
	return model.Submission{
		Pool:   poolName,
		Groups: []model.GroupSpec{{Name: "data", Setup: shell(setupScript), Teardown: shell("rm numbers sorted"), MaxHosts: 1}},
		Tasks:  append(tasks, report),
	}
}

func search(i int) model.TaskSpec {
	task := model.TaskSpec{
		Name:    fmt.Sprintf("primes-%02d", i+1),
		Command: shell(searchScript),
		Env: map[string]string{
			"FROM":  strconv.Itoa(i * searchSpan),
			"TO":    strconv.Itoa((i + 1) * searchSpan),
			"PAUSE": strconv.Itoa(2 + i%3),
		},
	}
	if i%4 == 3 {
		task.CPUs = 2 * model.Core
	}
	return task
}

func member(name, script string) model.TaskSpec {
	return model.TaskSpec{Name: name, Group: "data", Command: shell(script + " && sleep 1")}
}

func shell(script string) model.Command { return model.Command{"/bin/sh", "-c", script} }
