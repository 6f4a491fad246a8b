package spec

import "github.com/musterfleet/muster/model"

const (
	maxShares      = 10_000
	minShareWeight = 0.001
	maxShareWeight = 1_000_000
	maxSlots       = 1_000_000_000
	maxQueued      = 1_000_000_000
)

// users leaves an empty list as it is, since that removes every share, where no list removes none.
func (c *Checker) users(shares []model.Share) {
	if !c.AtMost("users", len(shares), maxShares, "users") {
		return
	}
	seen := map[string]string{}
	for i, share := range shares {
		path := ItemPath("users", i)
		if first, taken := seen[share.Name]; taken {
			c.Addf(path+".name", "user %s is already listed as %s: keep one", Quote(share.Name), first)
		} else if share.Name == model.EveryUser || c.Passes(path+".name", CheckUser(share.Name)) {
			seen[share.Name] = path
		}
		if share.Weight != 0 {
			CheckRange(c, path+".weight", share.Weight, minShareWeight, maxShareWeight)
		}
		CheckRange(c, path+".max_slots", share.MaxSlots, 0, maxSlots)
		CheckRange(c, path+".max_queued", share.MaxQueued, 0, maxQueued)
	}
}
