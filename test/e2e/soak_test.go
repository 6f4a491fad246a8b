//go:build soak

package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

var soakFor = flag.Duration("soak", time.Hour, "how long the soak lasts")

// total adds up the series of a metric.
func total(t *testing.T, metrics, name string) (sum float64) {
	found := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(metrics, -1)
	require.NotEmpty(t, found, name)
	for _, series := range found {
		value, err := strconv.ParseFloat(series[1], 64)
		require.NoError(t, err)
		sum += value
	}
	return sum
}

// TestSoak keeps 100 simulated machines at five tasks a second, and every 15 s has a pool of real agents go from no
// host to two and back. Names and users keep changing, so that anything kept for each would show.
func TestSoak(t *testing.T) {
	f, api := benchFleet(t)
	token, lab := f.read(t, "admin-token"), applyMany(t, api, model.ProviderStatic, 4)
	cloud, brief := model.NewPool("cloud", model.ProviderLocal), model.Duration(2*time.Minute)
	cloud.Policy, cloud.MaxHosts, cloud.IdleTimeout, cloud.MinIdle = model.PolicyReactive, 2, model.Duration(3*time.Second), 0
	_, err := api.Apply(t.Context(), model.Config{
		Pools: []model.Pool{cloud}, Retention: &model.Retention{Tasks: brief, Logs: brief, Hosts: brief, Events: brief},
		Jobs: map[model.JobType]model.Schedule{model.JobPrune: {Every: model.Duration(time.Minute)}},
	}, client.ApplyOptions{})
	require.NoError(t, err)
	agents := simulate(t, f.url, token, lab, 100, 4)
	submit := func(pool string, second, count int) {
		tasks := trivialTasks(count)
		for i := range tasks {
			tasks[i].Name = fmt.Sprint("task", second%1000)
		}
		_, err := api.Submit(t.Context(), model.Submission{Pool: pool, User: fmt.Sprint("user", second%200), Tasks: tasks})
		require.NoError(t, err)
	}

	names := []string{"process_resident_memory_bytes", "go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds", "muster_jobs", "muster_jobs_stored"}
	readings, submitted := map[string][]float64{}, 0
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for second, began := 0, time.Now(); time.Since(began) < *soakFor; second++ {
		<-tick.C
		submit(lab[second%len(lab)], second, 5)
		if submitted += 5; second%15 == 0 {
			submit(cloud.Name, second, 8)
		}
		if second%10 == 9 {
			metrics := fetch(t, f.url+"/metrics", token, http.StatusOK)
			for _, name := range names {
				readings[name] = append(readings[name], total(t, metrics, name))
			}
		}
	}
	eventually(t, "every task has ended", func() bool { return agents.ended.Load() == int64(submitted) })
	t.Logf("%d simulated tasks in %s", submitted, *soakFor)
	for _, name := range names {
		var quarters []float64
		for quarter := range slices.Chunk(readings[name], (len(readings[name])+3)/4) {
			quarters = append(quarters, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
		}
		t.Logf("%s, the median of each quarter: %.0f", name, quarters)
		// The first quarter is for warming up. At this load the queues take two quarters to fill with the jobs that they keep.
		settled := quarters[1]
		if name == "muster_jobs_stored" {
			settled = quarters[2]
		}
		assert.LessOrEqual(t, quarters[3], 1.1*settled+5, name)
	}
	assert.Empty(t, f.server.warnings())
}
