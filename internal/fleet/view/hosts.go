package view

import (
	"context"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// Hosts reads hosts.
type Hosts struct{ source }

// Get returns the host with this id, or the physical machine with this name.
func (v *Hosts) Get(ctx context.Context, idOrName string) (model.Host, error) {
	h, err := v.host(ctx, idOrName)
	if err != nil {
		return model.Host{}, err
	}
	return h.API(), nil
}

// List returns a page of hosts.
func (v *Hosts) List(ctx context.Context, filter model.Filter) (model.Page[model.Host], error) {
	page, err := v.db.Hosts.List(ctx, filter)
	return convertPage(page, (*record.Host).API), err
}
