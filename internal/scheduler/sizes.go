package scheduler

import (
	"cmp"

	"github.com/musterfleet/muster/model"
)

// sizeOffer is what it would mean to hold a number of tasks on hosts of one size.
type sizeOffer struct {
	covered int     // tasks that the hosts allowed would hold
	cost    float64 // per hour
	slots   float64 // bought, used or not
	devices int     // likewise
}

// chooseSize returns the index of the size of the next host to order for n tasks of an orderable shape, when at
// most limit more hosts may be ordered for them. It takes the size that would hold most of them within the limit,
// then the cheapest, then the one with least left over, then the first. It is asked again for each host, so a
// remainder gets a smaller machine.
func chooseSize(pool *model.Pool, shape *taskShape, n, limit int) int {
	chosen, best := -1, sizeOffer{}
	for i := range pool.Sizes {
		size := &pool.Sizes[i]
		each := min(shape.perSize[i], n)
		if each == 0 {
			continue
		}
		hosts := min((n+each-1)/each, limit)
		offer := sizeOffer{
			covered: min(n, hosts*each),
			cost:    float64(hosts) * size.Price,
			slots:   float64(hosts) * float64(size.Count(pool.Slot)),
			devices: hosts * deviceTotal(size.Resources),
		}
		if chosen < 0 || offer.beats(best) {
			chosen, best = i, offer
		}
	}
	return chosen
}

func (o sizeOffer) beats(other sizeOffer) bool {
	return cmp.Or(
		cmp.Compare(other.covered, o.covered),
		cmp.Compare(o.cost, other.cost),
		cmp.Compare(o.devices, other.devices),
		cmp.Compare(o.slots, other.slots),
	) < 0
}
