package scheduler

import (
	"math"
	"time"

	"github.com/musterfleet/muster/model"
)

const (
	// defaultBoot stands until a host has booted.
	defaultBoot = time.Minute
	// Arrivals further apart than this are separate bursts.
	burstGap = 10 * time.Second
	// With fewer bursts than this behind it, the forecast keeps no spares of its own, and idle_timeout applies.
	warmUpBursts = 8
	// A pool with no queue and no idle host is looked at this often, for as long as quietAfter since its last task.
	quietPeriod = time.Minute
	quietAfter  = 26 * time.Hour
)

// Arrivals are counted with each of these memories, in seconds, and endings with the others.
var (
	arrivalScales = [...]float64{10, 45, 200, 900, 4000, 20000}
	endingScales  = [...]float64{20, 150}
	peakScales    = [...]float64{300, 3000}
)

// Memory is what the forecast policy has learnt of a pool. Its size is bounded. The zero value knows nothing.
//
// It is stored by field name. A change to the meaning of a field needs a new memoryVersion, which starts afresh.
type Memory struct {
	Version  int
	At       time.Time // of the last observation
	Boot     time.Duration
	Boots    int     // that it is the mean of
	InSystem float64 // slots running or queued

	Arrivals, Bursts [len(arrivalScales)]float64 // fading counts
	Endings          [len(endingScales)]float64
	Peaks            [len(peakScales)]float64 // of need, fading towards the present
	LastArrival      time.Time
	BurstsSeen       int
	BurstSize        float64    // of the latest, in slots
	BurstSizes       [8]float64 // fading counts of bursts of at least 1, 2, 4... slots
	// HourBursts and HourSeconds are the bursts seen, and the time watched, in each hour of the day.
	HourBursts, HourSeconds [24]float64
	Rhythms                 []Rhythm

	Model     RiseModel
	Pending   []Situation // whose outcome is not known yet
	Recent    []Arrival   // since the oldest of those
	SampledAt time.Time

	Outlook Outlook
}

const memoryVersion = 1

// Arrival is some slots of work becoming ready, and the pool's need once they had.
type Arrival struct {
	At          time.Time
	Slots, Need float64
}

func (m *Memory) boot() time.Duration {
	if m == nil || m.Boot == 0 {
		return defaultBoot
	}
	return m.Boot
}

func (m *Memory) warm() bool { return m != nil && m.BurstsSeen >= warmUpBursts }

// Observe brings s.Memory up to the snapshot's time, and reports whether that changed it. It is the one function here
// that modifies its input, and comes before Allocate.
func Observe(s *Snapshot) bool {
	m := s.Memory
	if m == nil || s.Pool.Policy != model.PolicyForecast || s.Now.Before(m.At) {
		return false
	}
	if m.Version != memoryVersion {
		*m = Memory{Version: memoryVersion, Model: newRiseModel()}
	}
	seen := m.look(s)
	ended := max(m.InSystem+seen.arrived-seen.running-seen.queued, 0)
	uneventful := seen.arrived == 0 && ended < roundingSlack && seen.queued == 0 && seen.idleHosts == 0 && !seen.booted
	if uneventful && (s.Now.Sub(m.At) < quietPeriod-time.Second || m.BurstsSeen == 0) {
		return false
	}
	elapsed := min(s.Now.Sub(m.At), quietAfter).Seconds()
	m.count(s.Now, elapsed, seen.arrived, ended)
	m.At, m.InSystem = s.Now, seen.running+seen.queued

	now := m.situation(s, seen, ended, elapsed)
	if seen.arrived > 0 {
		m.noteRhythmNeed(s.Now, now.Need)
	}
	m.learn(now, seen.arrived, ended)
	m.Outlook = m.foresee(s, &now, seen)
	return true
}

// sighting is what one look at a pool shows, in slots.
type sighting struct {
	running, queued, arrived float64
	freeOnBusy               float64 // on hosts that stay in any case
	idleHosts                int
	booted                   bool
}

func (m *Memory) look(s *Snapshot) (seen sighting) {
	note := func(name string, readyAt time.Time, slots float64) {
		if readyAt.After(m.At) {
			seen.arrived += slots
			m.noteRhythm(name, s.Now, slots)
		}
	}
	for i := range s.Queue {
		slots := slotsOf(s.Queue[i].Resources, &s.Pool)
		seen.queued += slots
		note(s.Queue[i].Name, s.Queue[i].ReadyAt, slots)
	}
	for i := range s.Hosts {
		host := &s.Hosts[i]
		if host.JoinedAt.After(m.At) || host.JoinedAt.Equal(m.At) && host.JoinedAt.Equal(host.CreatedAt) {
			m.noteBoot(host.JoinedAt.Sub(host.CreatedAt))
			seen.booted = true
		}
		for j := range host.Work {
			slots := slotsOf(host.Work[j].Resources, &s.Pool)
			seen.running += slots
			note(host.Work[j].Name, host.Work[j].ReadyAt, slots)
		}
		if !host.TakesWork() {
			continue
		}
		if len(host.Work) == 0 {
			seen.idleHosts++
		} else {
			seen.freeOnBusy += float64(host.Free().Count(s.Pool.Slot))
		}
	}
	return seen
}

// noteBoot keeps a mean of about the last eight, which an outlier moves little.
func (m *Memory) noteBoot(took time.Duration) {
	if took = max(took, time.Second); m.Boots == 0 {
		m.Boot = took
	}
	m.Boots = min(m.Boots+1, 8)
	m.Boot += (min(took, 2*m.Boot) - m.Boot) / time.Duration(m.Boots)
}

func (m *Memory) count(now time.Time, elapsed, arrived, ended float64) {
	hour, burst := now.UTC().Hour(), 0.0
	m.HourSeconds[hour] += min(elapsed, time.Hour.Seconds())
	if arrived > 0 {
		if now.Sub(m.LastArrival) > burstGap {
			m.endBurst()
			burst, m.BurstsSeen, m.HourBursts[hour] = 1, m.BurstsSeen+1, m.HourBursts[hour]+1
		}
		m.BurstSize, m.LastArrival = m.BurstSize+arrived, now
	}
	for i, scale := range arrivalScales {
		kept := math.Exp(-elapsed / scale)
		m.Arrivals[i], m.Bursts[i] = m.Arrivals[i]*kept+arrived, m.Bursts[i]*kept+burst
	}
	for i, scale := range endingScales {
		m.Endings[i] = m.Endings[i]*math.Exp(-elapsed/scale) + ended
	}
	// Halving both after two months of days lets the daily pattern change.
	if m.HourSeconds[hour] > 60*time.Hour.Seconds() {
		m.HourSeconds[hour], m.HourBursts[hour] = m.HourSeconds[hour]/2, m.HourBursts[hour]/2
	}
}

func (m *Memory) endBurst() {
	const kept = 0.98
	for i := range m.BurstSizes {
		if m.BurstSizes[i] *= kept; m.BurstSize >= float64(int(1)<<i) {
			m.BurstSizes[i]++
		}
	}
	m.BurstSize = 0
}
