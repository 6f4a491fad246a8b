//go:build chaos

package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	faultSpacing = 2200 * time.Millisecond
	// settling follows a fault that stops the whole service before the next such, or it would hardly ever be up.
	settling = 5 * time.Second
	// election is how long MongoDB may take to notice that a primary has died, and choose another.
	election = 12 * time.Second
)

// target is what a fault needs to itself. Faults with different targets overlap freely.
type target int

const (
	anything target = iota
	oneServer
	oneWorker
	wholeService
	database
)

type kind struct {
	name   string
	target target
	// share is how many of a hundred faults are of this kind.
	share             int
	shortest, longest time.Duration
	inject            func(*trial, *fault) error
}

func kinds() []kind {
	const s, past = time.Second, 2 * time.Second
	return []kind{
		{"provider throttles", anything, 5, 1 * s, 4 * s, (*trial).throttle},
		{"worker paused past its lock", oneWorker, 4, jobLock + past, jobLock + 2*past, (*trial).pause},
		{"server paused", oneServer, 4, heartbeatTimeout + past, jobLock + past, (*trial).pause},
		{"provider loses replies", anything, 8, 1 * s, 4 * s, (*trial).loseReplies},
		{"machine reclaimed", anything, 8, 0, 0, (*trial).reclaim},
		{"primary steps down", database, 6, 0, 0, (*trial).stepDown},
		{"primary killed", database, 2, 1 * s, 5 * s, (*trial).killPrimary},
		{"agent cut off for long", anything, 5, heartbeatTimeout, heartbeatTimeout + 3*past, (*trial).cutOff},
		{"server killed", oneServer, 12, s / 5, 3 * s, (*trial).kill},
		{"agent killed, and late back", anything, 4, heartbeatTimeout, heartbeatTimeout + 3*past, (*trial).killAgent},
		{"worker killed", oneWorker, 10, s / 5, 3 * s, (*trial).kill},
		{"agent killed", anything, 14, s / 10, s, (*trial).killAgent},
		{"agent cut off", anything, 11, s / 2, 2 * s, (*trial).cutOff},
		{"provider lists late", anything, 5, 5 * s, 10 * s, (*trial).listLate},
		{"whole service away", wholeService, 2, heartbeatTimeout + past, heartbeatTimeout + 2*past, (*trial).takeAway},
	}
}

type fault struct {
	kind
	at, length time.Duration
	pick       int // chooses among victims

	victim     string
	began, end time.Time
}

// planFaults deals one fault of each kind, and then shuffled decks that hold each kind's share.
func planFaults(random *rand.Rand, count int) []*fault {
	deck := kinds()
	for len(deck) < count {
		var more []kind
		for _, k := range kinds() {
			more = append(more, slices.Repeat([]kind{k}, k.share)...)
		}
		random.Shuffle(len(more), func(i, j int) { more[i], more[j] = more[j], more[i] })
		deck = append(deck, more...)
	}
	var plan []*fault
	var serviceFree time.Duration
	spacing := min(faultSpacing, time.Duration(count)*faultSpacing/30)
	for i, k := range deck[:count] {
		f := &fault{kind: k, at: time.Duration(i)*spacing + between(random, 0, spacing), length: between(random, k.shortest, k.longest), pick: random.IntN(1 << 20)}
		if k.target == wholeService || k.target == database {
			f.at = max(f.at, serviceFree)
			if serviceFree = f.at + f.length + settling; k.target == database && f.length > 0 {
				serviceFree += election
			}
		}
		plan = append(plan, f)
	}
	plan[0].at = 0
	slices.SortStableFunc(plan, func(a, b *fault) int { return cmp.Compare(a.at, b.at) })
	return plan
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}
