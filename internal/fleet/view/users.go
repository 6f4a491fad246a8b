package view

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Users reads users' shares and use.
type Users struct{ source }

// List returns a page of those who have a share of their own or have submitted a task, by name.
func (v *Users) List(ctx context.Context, filter model.Filter) (model.Page[model.User], error) {
	all, err := v.allUsers(ctx)
	if filter.Newest {
		slices.Reverse(all)
	}
	wanted := strings.Split(filter.User, ",")
	all = slices.DeleteFunc(all, func(u model.User) bool {
		passed := filter.After != "" && (u.Name == filter.After || u.Name < filter.After != filter.Newest)
		return passed || filter.User != "" && !slices.Contains(wanted, u.Name)
	})
	if size := store.PageSize(filter); len(all) > size {
		return model.Page[model.User]{Items: all[:size], Next: all[size-1].Name}, err
	}
	return model.Page[model.User]{Items: all}, err
}

func (v *Users) allUsers(ctx context.Context) ([]model.User, error) {
	settings, err := v.fleet.Settings.Get(ctx)
	if err != nil {
		return nil, err
	}
	records, err := v.db.Users.All(ctx)
	for _, share := range settings.Users {
		if share.Name != model.EveryUser && !slices.ContainsFunc(records, func(r store.User) bool { return r.Name == share.Name }) {
			records = append(records, store.User{Name: share.Name})
		}
	}
	users := make([]model.User, len(records))
	var activeWeight, slotSeconds float64
	for i := range records {
		share := settings.Share(records[i].Name)
		use := fleet.SchedulerUser(&records[i], share, v.clock.Now())
		users[i] = model.User{Share: share, SlotSeconds: use.Used, RunningSlots: use.Running, Queued: records[i].Queued}
		if slotSeconds += use.Used; use.Running > 0 || users[i].Queued > 0 {
			users[i].Entitled, activeWeight = share.Weight, activeWeight+share.Weight
		}
	}
	for i := range users {
		users[i].Entitled /= cmp.Or(activeWeight, 1)
		users[i].Used = users[i].SlotSeconds / cmp.Or(slotSeconds, 1)
	}
	slices.SortFunc(users, func(a, b model.User) int { return cmp.Compare(a.Name, b.Name) })
	return users, err
}
