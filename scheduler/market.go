package scheduler

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/musterfleet/muster/model"
)

// sizeRank orders sizes by when they are turned to. Only those of the best rank that can serve are used.
type sizeRank int

const (
	rankLikely sizeRank = iota
	rankLow             // its availability is low
	rankRetry           // it has been refused since the last launch that went well, and its back-off is over
	rankDry             // it is backed off everywhere
)

// market is what a pool may order now.
type market struct {
	s       *Snapshot
	ranks   []sizeRank // by size
	hosts   int        // that may still be ordered
	budget  int64      // for their prices
	probing bool       // the boot-failure breaker sets the limit on hosts
	next    time.Time  // when a limit lifts by itself
}

func newMarket(s *Snapshot, census hostCensus) market {
	m := market{s: s, budget: math.MaxInt64, ranks: make([]sizeRank, len(s.Pool.Sizes))}
	if s.Pool.Physical() {
		return m
	}
	m.hosts = max(s.Pool.MaxHosts-census.billed, 0)
	if s.Pool.MaxHourlySpend > 0 {
		m.budget = Micros(s.Pool.MaxHourlySpend) - census.spend
	}
	if probeAt := s.Trouble.ProbeAt; !probeAt.IsZero() && m.hosts > 0 {
		m.probing, m.hosts = true, 1
		if s.Now.Before(probeAt) || census.starting > 0 {
			m.hosts = 0
			m.wakeAt(probeAt)
		}
	}
	for i := range s.Pool.Sizes {
		size := &s.Pool.Sizes[i]
		if size.Availability == model.AvailabilityLow {
			m.ranks[i] = rankLow
		}
		if len(s.Trouble.Backoffs) > 0 {
			_, rank := m.locations(size.Name)
			m.ranks[i] = max(m.ranks[i], rank)
		}
	}
	for _, backoff := range s.Trouble.Backoffs {
		m.wakeAt(backoff.Until)
	}
	return m
}

func (m *market) wakeAt(at time.Time) {
	if at.After(m.s.Now) {
		m.next = SoonerOf(m.next, at)
	}
}

// locations returns the best places in which to order a size, and their rank.
func (m *market) locations(size string) (best []string, bestRank sizeRank) {
	bestRank = rankDry
	for _, location := range Locations(&m.s.Pool) {
		rank := rankLikely
		for _, backoff := range m.s.Trouble.Backoffs {
			switch {
			case backoff.Size != size || backoff.Location != "" && backoff.Location != location:
			case m.s.Now.Before(backoff.Until):
				rank = rankDry
			case m.s.Trouble.FallingBack:
				rank = max(rank, rankRetry)
			}
		}
		if rank < bestRank {
			best, bestRank = nil, rank
		}
		if rank == bestRank {
			best = append(best, location)
		}
	}
	return best, bestRank
}

// eligible returns the sizes that may be ordered for the shape, with those of medium availability last.
func (m *market) eligible(shape *taskShape) (sizes []int) {
	best := rankRetry
	for i, rank := range m.ranks {
		if shape.perSize[i] == 0 || rank > best || !m.affords(i) {
			continue
		}
		if rank < best {
			sizes, best = nil, rank
		}
		sizes = append(sizes, i)
	}
	medium := func(i int) int {
		if m.s.Pool.Sizes[i].Availability == model.AvailabilityMedium {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(sizes, func(a, b int) int { return medium(a) - medium(b) })
	return sizes
}

func (m *market) affords(size int) bool { return Micros(m.s.Pool.Sizes[size].Price) <= m.budget }

func (m *market) spend(size int) {
	m.hosts--
	m.budget -= Micros(m.s.Pool.Sizes[size].Price)
}

// whyNot says why no host can be ordered for a shape that some size holds, or nothing if that is max_hosts.
func (m *market) whyNot(shape *taskShape) (why, setting string) {
	trouble := &m.s.Trouble
	if m.hosts == 0 && m.probing {
		return fmt.Sprintf("%s failed to boot in a row (max_boot_failures), so one host at a time is tried, every %s (probe_interval), until one boots",
			countOf(trouble.BootFailures, "host"), m.s.Pool.ProbeInterval), "probe_interval"
	}
	if m.hosts == 0 {
		return "", ""
	}
	var soonest *model.Backoff
	for i, size := range m.s.Pool.Sizes {
		if shape.perSize[i] > 0 && m.ranks[i] != rankDry {
			return fmt.Sprintf("another host would pass max_hourly_spend %g", m.s.Pool.MaxHourlySpend), "max_hourly_spend"
		}
		for j := range trouble.Backoffs {
			if b := &trouble.Backoffs[j]; shape.perSize[i] > 0 && b.Size == size.Name && (soonest == nil || b.Until.Before(soonest.Until)) {
				soonest = b
			}
		}
	}
	if soonest == nil {
		return "", ""
	}
	return fmt.Sprintf("every size that would do is backed off (capacity_backoff); %s comes first, at %s, after: %s",
		soonest.Size, soonest.Until.UTC().Format(time.TimeOnly+" MST"), soonest.Reason), "capacity_backoff"
}
