package store

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/model"
)

// Layout is the topology that the last host of a size reported.
type Layout struct {
	ID       string         `bson:"_id"`
	Topology model.Topology `bson:"topology"`
}

// LayoutID has the size's resources in it, so that a size which is redefined starts afresh.
func LayoutID(pool, size string, resources model.Resources) string {
	return fmt.Sprintf("%s/%s/%s", pool, size, resources)
}

// Layouts returns, by size, those that the pool has.
func (s Pools) Layouts(ctx context.Context, pool *model.Pool) (map[string]*model.Topology, error) {
	ids, sizes := make([]string, len(pool.Sizes)), map[string]string{}
	for i, size := range pool.Sizes {
		ids[i] = LayoutID(pool.Name, size.Name, size.Resources)
		sizes[ids[i]] = size.Name
	}
	found, err := findByIDs[Layout](ctx, s.connection, layoutsName, ids)
	layouts := make(map[string]*model.Topology, len(found))
	for i := range found {
		layouts[sizes[found[i].ID]] = &found[i].Topology
	}
	return layouts, err
}
