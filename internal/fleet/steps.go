package fleet

import (
	"cmp"
	"context"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/scheduler"
)

// WriteInSteps applies items in order, in transactions of about stepRecords records each. read adds the records that
// one item touches. Other writes come between the steps, so apply must check its conditions for each item.
//
// An item with a bad record is left out, and the others go on. Any other error ends the work. Either way the result
// says what was stored.
func WriteInSteps[Item any](
	ctx context.Context, w *Writer, items []Item, read func(*store.Reads, Item), apply func(Tx, Item, *Applied) error,
) (applied Applied, failure error) {
	// limit halves at each failure, until the bad item is alone, and then grows again.
	for limit := stepRecords; len(items) > 0; {
		step, reads := nextStep(items[:min(limit, len(items))], read)
		next, err := WriteFor(ctx, w, reads, func(tx Tx, next *Applied) (err error) {
			*next = applied
			for _, item := range step {
				// A dry run goes on, to say what every item would do.
				err = cmp.Or(err, apply(tx, item, next))
			}
			return err
		})
		switch {
		case err == nil:
			applied, items, limit = next, items[len(step):], min(2*limit, stepRecords)
		case !store.IsBadRecord(err):
			return applied, err
		case len(step) > 1:
			limit = len(step) / 2
		default:
			items, failure = items[1:], cmp.Or(failure, err)
		}
	}
	return applied, failure
}

// nextStep takes items until they touch stepRecords records.
func nextStep[Item any](items []Item, read func(*store.Reads, Item)) (step []Item, reads store.Reads) {
	for i, item := range items {
		if read(&reads, item); reads.Records() >= stepRecords {
			return items[:i+1], reads
		}
	}
	return items, reads
}

// ReadTask is the read of an item that is a task's id.
func ReadTask(reads *store.Reads, id string) { reads.Tasks = append(reads.Tasks, id) }

func readHost(reads *store.Reads, id string) { reads.Hosts = append(reads.Hosts, id) }

// readHostWith counts the host's attempts too, since each may change a task or add an event.
func readHostWith(reads *store.Reads, id string, attempts int) {
	readHost(reads, id)
	reads.Creates += attempts
}

func readVerdict(reads *store.Reads, v scheduler.Verdict) { readHostWith(reads, v.Host, v.Attempts) }
