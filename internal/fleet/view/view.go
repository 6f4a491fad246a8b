// Package view answers questions about the fleet, in the types of package model. It changes no task, host or pool.
package view

import (
	"context"

	"github.com/jonboulle/clockwork"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// View holds the queries, grouped by what they are about.
type View struct {
	Tasks   *Tasks
	Hosts   *Hosts
	Pools   *Pools
	Users   *Users
	Costs   *Costs
	History *History
	Why     *Why
}

type source struct {
	fleet *fleet.Fleet
	db    *store.Store
	clock clockwork.Clock
}

// New returns the queries over a fleet.
func New(f *fleet.Fleet, db *store.Store) *View {
	s := source{fleet: f, db: db, clock: db.Clock()}
	return &View{Tasks: &Tasks{s}, Hosts: &Hosts{s}, Pools: &Pools{s}, Users: &Users{s}, Costs: &Costs{s}, History: &History{s}, Why: &Why{s}}
}

func (s source) task(ctx context.Context, id string) (*record.Task, error) {
	t, err := s.db.Tasks.Get(ctx, id)
	return t, fleet.OrNoSuch(err, "task", id)
}

func (s source) host(ctx context.Context, idOrName string) (*record.Host, error) {
	h, err := s.db.Hosts.Find(ctx, idOrName)
	return h, fleet.OrNoSuch(err, "host", idOrName)
}

// convertPage turns a page of records into what the API carries.
func convertPage[R, M any](page model.Page[R], api func(*R) M) model.Page[M] {
	converted := model.Page[M]{Items: make([]M, len(page.Items)), Next: page.Next}
	for i := range page.Items {
		converted.Items[i] = api(&page.Items[i])
	}
	return converted
}
