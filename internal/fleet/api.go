package fleet

import (
	"context"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// ListHosts returns a page of hosts.
func (f *Fleet) ListHosts(ctx context.Context, filter model.Filter) (model.Page[model.Host], error) {
	page, err := f.store.ListHosts(ctx, filter)
	return record.APIPage(page, (*record.Host).API), err
}

// ListTasks returns a page of tasks, with why the queued ones wait.
func (f *Fleet) ListTasks(ctx context.Context, filter model.Filter) (model.Page[model.Task], error) {
	page, err := f.Tasks(ctx, filter)
	return record.APIPage(page, (*record.Task).API), err
}
