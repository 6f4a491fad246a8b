package scheduler

import (
	"slices"
	"time"
)

const maxRhythms = 64

// Rhythm follows when tasks of one name arrive, in case that is periodic.
type Rhythm struct {
	Name        string
	Last        time.Time
	Gap, Before time.Duration
	Slots, Need float64 // of its last occurrence, and the pool's greatest need during it
}

// occurrence is how long a name's arrivals count as one. A shorter period needs no foresight: the hosts are still there.
func (m *Memory) occurrence() time.Duration { return m.boot() * 11 / 10 }

func (m *Memory) noteRhythm(name string, now time.Time, slots float64) {
	i := slices.IndexFunc(m.Rhythms, func(r Rhythm) bool { return r.Name == name })
	switch fresh := (Rhythm{Name: name, Last: now, Slots: slots}); {
	case i >= 0 && now.Sub(m.Rhythms[i].Last) > m.occurrence():
		fresh.Before, fresh.Gap = m.Rhythms[i].Gap, now.Sub(m.Rhythms[i].Last)
		m.Rhythms[i] = fresh
	case i >= 0:
		m.Rhythms[i].Slots += slots
	case len(m.Rhythms) < maxRhythms:
		m.Rhythms = append(m.Rhythms, fresh)
	default:
		stalest := 0
		for j := range m.Rhythms {
			if m.Rhythms[j].Last.Before(m.Rhythms[stalest].Last) {
				stalest = j
			}
		}
		m.Rhythms[stalest] = fresh
	}
}

func (m *Memory) noteRhythmNeed(now time.Time, need float64) {
	for i := range m.Rhythms {
		if r := &m.Rhythms[i]; now.Sub(r.Last) <= m.occurrence() {
			r.Need = max(r.Need, need)
		}
	}
}

// due returns in how many seconds the name should come again if it has come at two equal intervals, or else 0.
func (r *Rhythm) due(now time.Time) float64 {
	tolerance := min(burstGap, r.Gap/5) + r.Gap*3/100
	if r.Gap == 0 || (r.Gap-r.Before).Abs() >= tolerance {
		return 0
	}
	if in := r.Last.Add(r.Gap).Sub(now); in > -burstGap {
		return max(in.Seconds(), 1)
	}
	return 0
}

func (m *Memory) nextDue(now time.Time) (soonest float64) {
	for i := range m.Rhythms {
		if due := m.Rhythms[i].due(now); due > 0 && (soonest == 0 || due < soonest) {
			soonest = due
		}
	}
	return soonest
}

// periodicSlots returns the free slots that periodic tasks will want within so many seconds. The RiseModel looks only a
// little further than a boot, and at a high wait_price a host is worth keeping for much longer.
func (m *Memory) periodicSlots(now time.Time, within, running float64) int {
	var slots, need float64
	for i := range m.Rhythms {
		if r := &m.Rhythms[i]; r.due(now) > 0 && r.due(now) <= within {
			slots, need = slots+r.Slots, max(need, r.Need)
		}
	}
	return int(max(min(slots, need-running), 0))
}
