package fleet

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// Running slots are stored in millionths, so that adding and removing a task leaves no remainder.
const microSlots = 1e6

func schedulerUser(record *store.User, share model.Share, now time.Time) scheduler.User {
	running := float64(record.Running) / microSlots
	return scheduler.User{
		Weight: share.Weight, MaxSlots: share.MaxSlots, Running: running,
		Used: scheduler.UsageAfter(record.Used, running, now.Sub(record.UsedAt)),
	}
}

func (c change) user(name string) *store.User {
	return cmp.Or(c.Users.Get(name), &store.User{Name: name, UsedAt: c.Now})
}

// account keeps a user's counts as a task changes state. Because every such change writes the user's document, two
// processes cannot both take the last of a limit.
func (c change) account(t *record.Task, state model.TaskState) {
	waits := func(s model.TaskState) bool { return s == model.TaskQueued || s == model.TaskBlocked }
	if t.Idle || waits(state) == waits(t.State) && state.OnHost() == t.State.OnHost() {
		return
	}
	user := c.user(t.User)
	user.Used, user.UsedAt = schedulerUser(user, model.Share{}, c.Now).Used, c.Now
	user.Queued += count(waits(state)) - count(waits(t.State))
	if attempt := t.Current(); attempt != nil {
		user.Running += int64(math.Round(attempt.Slots*microSlots)) * int64(count(state.OnHost())-count(t.State.OnHost()))
	}
	c.Users.Save(user.Name, user)
}

// users loads what the scheduler needs of those who own the tasks.
func (f *Fleet) users(ctx context.Context, settings *Settings, tasks []scheduler.Task) (map[string]scheduler.User, error) {
	users := map[string]scheduler.User{}
	var names []string
	for i := range tasks {
		if _, seen := users[tasks[i].User]; !seen {
			users[tasks[i].User], names = scheduler.User{}, append(names, tasks[i].User)
		}
	}
	records, err := f.store.Users(ctx, names)
	now := time.Now()
	for i := range records {
		users[records[i].Name] = schedulerUser(&records[i], settings.Share(records[i].Name), now)
	}
	return users, err
}

// Users returns a page of those who have a share of their own or have submitted a task, by name.
func (f *Fleet) Users(ctx context.Context, filter model.Filter) (model.Page[model.User], error) {
	all, err := f.allUsers(ctx)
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

func (f *Fleet) allUsers(ctx context.Context) ([]model.User, error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return nil, err
	}
	records, err := f.store.AllUsers(ctx)
	for _, share := range settings.Users {
		if share.Name != model.EveryUser && !slices.ContainsFunc(records, func(r store.User) bool { return r.Name == share.Name }) {
			records = append(records, store.User{Name: share.Name})
		}
	}
	users := make([]model.User, len(records))
	var activeWeight, slotSeconds float64
	for i := range records {
		share := settings.Share(records[i].Name)
		use := schedulerUser(&records[i], share, time.Now())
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

// Share returns a user's own share, or else everyone's.
func (s *Settings) Share(user string) model.Share {
	share, own := s.shares[user]
	if !own {
		share = s.shares[model.EveryUser]
	}
	share.Name, share.Weight = user, cmp.Or(share.Weight, 1)
	return share
}
