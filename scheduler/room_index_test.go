package scheduler

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/model"
)

func TestTheRoomIndexFindsWhatAScanWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(least int) model.Resources {
			return model.Resources{CPUs: model.CPU(rapid.IntRange(least, 4).Draw(t, "cpus")), Memory: model.Bytes(rapid.IntRange(0, 4).Draw(t, "memory"))}
		}
		var bins []hostBin
		index := newRoomIndex(nil)
		for range 40 {
			changed := rapid.IntRange(0, len(bins)).Draw(t, "changed")
			bins = append(bins, hostBin{places: 1, free: draw(0)})
			index.update(bins, len(bins)-1)
			bins[changed].free = draw(0)
			index.update(bins, changed)

			from, request := rapid.IntRange(0, len(bins)).Draw(t, "from"), draw(1)
			want := len(bins)
			if i := slices.IndexFunc(bins[from:], func(b hostBin) bool { return b.free.Holds(request) }); i >= 0 {
				want = from + i
			}
			require.Equal(t, want, min(index.next(from, request), len(bins)))
		}
	})
}
