package fleet

import (
	"context"

	"github.com/musterfleet/muster/internal/store"
)

// Cleanups holds the changes to single records that must be stored no later than a change of settings.
type Cleanups struct{ all []cleanup }

type cleanup struct {
	id    string
	read  func(*store.Reads, string)
	apply func(Tx, string)
}

// Add has apply called for each id. That may be in another transaction, and the settings may then be refused after all,
// so apply must check its record again and do nothing that the old settings could not recover from.
func (c *Cleanups) Add(ids []string, read func(*store.Reads, string), apply func(Tx, string)) {
	for _, id := range ids {
		c.all = append(c.all, cleanup{id, read, apply})
	}
}

// writeWithCleanups stores a change together with its cleanups. If those are too many for one transaction, it undoes the
// change, stores them in steps and tries again. So a crash never leaves new settings with records that contradict them.
func (f *Config) writeWithCleanups(ctx context.Context, change func(Tx, *Cleanups) error) error {
	for {
		first, err := WriteFor(ctx, f.Writer, store.Reads{}, func(tx Tx, first *[]cleanup) error {
			var cleanups Cleanups
			if err := change(tx, &cleanups); err != nil {
				return err
			}
			if len(cleanups.all) > stepRecords {
				*first = cleanups.all
				return ErrDryRun
			}
			for _, c := range cleanups.all {
				c.apply(tx, c.id)
			}
			return nil
		})
		if len(first) == 0 {
			return err
		}
		read := func(reads *store.Reads, c cleanup) { c.read(reads, c.id) }
		if _, err := WriteInSteps(ctx, f.Writer, first, read, func(tx Tx, c cleanup, _ *Applied) error {
			c.apply(tx, c.id)
			return nil
		}); err != nil {
			return err
		}
	}
}
