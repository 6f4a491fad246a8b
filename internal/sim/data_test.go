//go:build data

package sim

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/sim/trace"
	"github.com/musterfleet/muster/model"
)

// recorded reads a trace from the folder that MUSTER_TEST_DATA names, or from its traces folder.
func recorded(t testing.TB, name string) []trace.Task {
	folder := os.Getenv("MUSTER_TEST_DATA")
	require.NotEmpty(t, folder, "set MUSTER_TEST_DATA to the folder that holds %s", name)
	file, err := os.Open(filepath.Join(folder, name))
	if os.IsNotExist(err) {
		file, err = os.Open(filepath.Join(folder, "traces", name))
	}
	require.NoError(t, err)
	defer file.Close()
	traced, err := trace.Read(name, file)
	require.NoError(t, err)
	return traced.Tasks
}

func TestThePlainModelAgreesWithAnIndependentSimulator(t *testing.T) {
	for name, want := range map[string]Result{
		"bitcoin.csv": {Tasks: 16_376, Busy: 18_193_885, Billed: 21_456_817, MeanWait: 79.8, Launches: 15_276},
		"travis.csv":  {Tasks: 7_432, Busy: 9_144_936, Billed: 10_355_801, MeanWait: 57.7, Launches: 5_312},
		"lpc.csv":     {Tasks: 22_893, Busy: 62_982_908, Billed: 65_797_452, MeanWait: 37.6, Launches: 11_843},
	} {
		t.Run(name, func(t *testing.T) {
			got := run(t, plainReactive(120, 0), recorded(t, name)...)
			assert.Equal(t, want.Tasks, got.Tasks)
			assert.InDelta(t, want.Busy, got.Busy, 1)
			assert.InEpsilon(t, want.Unproductive(), got.Unproductive(), 0.01)
			assert.InEpsilon(t, want.MeanWait, got.MeanWait, 0.01)
			assert.InEpsilon(t, want.Launches, got.Launches, 0.01)
		})
	}
}

func BenchmarkRecorded(b *testing.B) {
	for _, name := range []string{"bitcoin.csv", "travis.csv", "lpc.csv"} {
		for _, policy := range []model.Policy{model.PolicyForecast, model.PolicyReactive, model.PolicyUtilization} {
			b.Run(name+"/"+string(policy), func(b *testing.B) { benchmark(b, policy, recorded(b, name)) })
		}
	}
}
