package sim

import (
	"time"

	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// users keeps each user's share and recent use.
type users struct {
	shares  map[string]model.Share
	use     map[string]usage
	limited bool // someone has a max_slots
}

type usage struct {
	running, used float64
	at            time.Time
}

func newUsers(shares []model.Share) users {
	u := users{shares: map[string]model.Share{}, use: map[string]usage{}}
	for _, share := range shares {
		u.shares[share.Name], u.limited = share, u.limited || share.MaxSlots > 0
	}
	return u
}

func (u *users) shareOf(name string) model.Share {
	if share, own := u.shares[name]; own {
		return share
	}
	return u.shares[model.EveryUser]
}

func (u *users) usageOf(name string, now time.Time) usage {
	use := u.use[name]
	return usage{running: use.running, used: scheduler.UsageAfter(use.used, use.running, now.Sub(use.at)), at: now}
}

func (u *users) charge(name string, slots float64, now time.Time) {
	use := u.usageOf(name, now)
	use.running += slots
	u.use[name] = use
}

// queuedUsers describes the users who have tasks queued.
func (u *users) queuedUsers(lanes []scheduler.Lane, now time.Time) map[string]scheduler.User {
	queued := make(map[string]scheduler.User, len(lanes))
	for i := range lanes {
		name := lanes[i].Tasks[0].User
		share, use := u.shareOf(name), u.usageOf(name, now)
		queued[name] = scheduler.User{Weight: share.Weight, MaxSlots: share.MaxSlots, Running: use.running, Used: use.used}
	}
	return queued
}
