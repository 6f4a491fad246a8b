//go:build ignore

// This program writes sample.csv: three working days of an invented team's CI.
//
//	go run testdata/traces/generate.go > testdata/traces/sample.csv
package main

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/sim/trace"
)

// job is a step of the pipeline, of which several copies may run side by side.
type job struct {
	name    string
	copies  int
	typical time.Duration
}

var (
	monday = time.Date(2025, time.March, 3, 0, 0, 0, 0, time.UTC)
	users  = []string{"ada", "ada", "ada", "grace", "grace", "linus", "radia"}

	lint     = job{"lint", 1, 45 * time.Second}
	pipeline = []job{lint, {"build", 2, 4 * time.Minute}, {"unit", 4, 150 * time.Second}, {"integration", 3, 11 * time.Minute}}
	nightly  = []job{{"soak", 6, 40 * time.Minute}, {"package", 4, 8 * time.Minute}}
)

func main() {
	seed := flag.Uint64("seed", 1, "seed of the random numbers")
	days := flag.Int("days", 3, "days to generate")
	flag.Parse()
	fmt.Printf("# Generated, not recorded: go run testdata/traces/generate.go -seed %d -days %d\n", *seed, *days)
	if err := trace.Write(os.Stdout, generate(rand.New(rand.NewPCG(*seed, 0)), *days)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func generate(random *rand.Rand, days int) []trace.Task {
	var tasks []trace.Task
	for minute := range days * 24 * 60 {
		now := monday.Add(time.Duration(minute) * time.Minute)
		if now.Hour() == 2 && now.Minute() == 0 {
			tasks = append(tasks, run(random, now, "nightly", nightly)...)
		}
		if random.Float64() < pushesPerHour(now.Hour())/60 {
			tasks = append(tasks, pushes(random, now.Add(time.Duration(random.IntN(60))*time.Second))...)
		}
	}
	slices.SortStableFunc(tasks, func(a, b trace.Task) int { return a.Submitted.Compare(b.Submitted) })
	return tasks
}

func pushesPerHour(hour int) float64 {
	switch {
	case hour < 8 || hour >= 21:
		return 0.15
	case hour == 8 || hour == 12 || hour >= 18:
		return 1
	default:
		return 3.5
	}
}

// pushes returns the tasks of one push, and of the fixes that soon follow it.
func pushes(random *rand.Rand, at time.Time) []trace.Task {
	var tasks []trace.Task
	user := users[random.IntN(len(users))]
	for again := true; again; again = random.Float64() < 0.35 {
		jobs := pipeline
		if random.Float64() < 0.2 { // only documents changed
			jobs = []job{lint}
		}
		tasks = append(tasks, run(random, at, user, jobs)...)
		at = at.Add(time.Duration(120+random.IntN(900)) * time.Second)
	}
	return tasks
}

func run(random *rand.Rand, at time.Time, user string, jobs []job) []trace.Task {
	var tasks []trace.Task
	for _, j := range jobs {
		for range j.copies {
			factor := math.Exp(0.25 * random.NormFloat64())
			if random.Float64() < 0.05 { // it failed early
				factor *= random.Float64()
			}
			ran := max(time.Second, time.Duration(factor*float64(j.typical)).Round(time.Second))
			tasks = append(tasks, trace.Task{Submitted: at, Duration: ran, Name: j.name, User: user})
		}
	}
	return tasks
}
