package store

import (
	"context"
	"time"

	"github.com/musterfleet/muster/model"
)

// Groups reads task groups.
type Groups struct{ *connection }

// Group is a task group.
type Group struct {
	ID   string          `bson:"_id"`
	Spec model.GroupSpec `bson:"spec"`
	// Members is kept, in order, for a single-host group only.
	Members       []string  `bson:"members,omitempty"`
	Hosts         []string  `bson:"hosts,omitempty"` // in it, and not leaving
	Unfinished    int       `bson:"unfinished"`
	LastSucceeded bool      `bson:"last_succeeded,omitempty"`
	FinishedAt    time.Time `bson:"finished_at,omitempty"`
}

// SingleHost reports whether the members run in order on one host.
func (g *Group) SingleHost() bool { return g.Spec.MaxHosts == 1 }

// GetAll returns those of the groups that exist.
func (s Groups) GetAll(ctx context.Context, ids []string) ([]Group, error) {
	return findByIDs[Group](ctx, s.connection, groupsName, ids)
}
