package scheduler_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func (f *fleet) inquiry() *scheduler.Inquiry {
	return &scheduler.Inquiry{Snapshot: f.Snapshot, Users: f.users}
}

// whyQueued explains the queued task that has the id.
func whyQueued(q *scheduler.Inquiry, id string) []model.Reason {
	for _, task := range q.Queue {
		if task.ID == id {
			task.Pool = q.Pool.Name
			return scheduler.WhyQueued(q, nil, &record.Task{}, &task)
		}
	}
	return nil
}

func text(reasons []model.Reason) string {
	var lines []string
	for _, r := range reasons {
		lines = append(lines, r.Text)
	}
	return strings.Join(lines, "\n")
}

func TestWhyQueuedNamesTheLimitThatAllocateMeets(t *testing.T) {
	for setting, c := range map[string]struct {
		arrange func(*fleet)
		want    string
	}{
		"max_hosts":        {func(f *fleet) { f.Pool.MaxHosts = 1 }, "Pool linux can order no more hosts: max_hosts 1 is reached."},
		"max_hourly_spend": {func(f *fleet) { f.Pool.MaxHourlySpend = 0.07 }, "another host would pass max_hourly_spend 0.07"},
		"capacity_backoff": {func(f *fleet) {
			f.Trouble.Backoffs = []model.Backoff{{Size: "small", Until: f.Now.Add(3 * time.Minute), Reason: "no capacity"}}
		}, "Size small is backed off until 09:03:00 UTC, in 3m: no capacity."},
		"probe_interval": {func(f *fleet) { f.Trouble.Trouble = model.Trouble{BootFailures: 3, ProbeAt: f.Now.Add(time.Minute)} }, "the next try is in 1m"},
		"sizes":          {func(f *fleet) { f.Queue[0].Resources = cores(8) }, "no size now fits it"},
		"users.max_slots": {func(f *fleet) {
			f.users = map[string]scheduler.User{"ada": {MaxSlots: 1, Running: 1}}
		}, "max_slots is 1"},
		"wait_price": {func(f *fleet) {
			f.Pool.Policy, f.Pool.WaitPrice = model.PolicyForecast, 0.25
			f.Hosts[0].Work[0].Name = f.taking(65*time.Second, time.Second)
		}, "Room should next come free in 5s, when on-h1"},
	} {
		f := newFleet()
		f.addBusy("build", time.Minute)
		f.enqueue(1, scheduler.Task{Shape: record.Shape{User: "ada", Slots: 1}})
		c.arrange(f)
		reasons := whyQueued(f.inquiry(), "t1")
		require.NotEmpty(t, reasons, setting)
		assert.Equal(t, setting, reasons[0].Setting, text(reasons))
		assert.NotEmpty(t, reasons[0].Advice, setting)
		assert.Contains(t, text(reasons), c.want)
	}
}

func TestWhyQueuedTellsThoseWithABootingHostFromThoseBehindTheLimit(t *testing.T) {
	f := newFleet()
	f.Pool.MaxHosts = 1
	f.addHost(f.Pool.Sizes[0]).CreatedAt = f.ago(20 * time.Second)
	f.enqueue(2, scheduler.Task{Shape: record.Shape{User: "ada", Slots: 1}})
	q := f.inquiry()
	q.Boots = []time.Duration{time.Minute, 50 * time.Second, time.Hour}
	assert.Equal(t, "No running host has room for it, and host h1 is booting: it is expected in 40s.", text(whyQueued(q, "t1")))
	assert.Equal(t, "max_hosts", whyQueued(q, "t2")[0].Setting)

	q.Boots = []time.Duration{5 * time.Second}
	assert.Contains(t, text(whyQueued(q, "t1")), "it is late, 20s after its order where 5s is usual")
}

func TestWhyQueuedCountsThoseAheadInFairOrder(t *testing.T) {
	f := newFleet()
	f.Pool.MaxHosts, f.users = 0, map[string]scheduler.User{"ada": {Used: 1e6}}
	f.enqueue(2, scheduler.Task{Shape: record.Shape{User: "ada", Slots: 1}})
	f.enqueue(3, scheduler.Task{Shape: record.Shape{User: "bob", Slots: 1}})
	reasons := whyQueued(f.inquiry(), "t2")
	assert.Contains(t, reasons[1].Text, "It is behind 4 queued tasks (3 of bob, 1 of ada), and the first is t3")
	assert.Equal(t, "users.weight", reasons[1].Setting)
	assert.Len(t, whyQueued(f.inquiry(), "t3"), 1, "nothing is ahead of the first")

	f.enqueue(1, scheduler.Task{Shape: record.Shape{User: "ada", Slots: 1, Priority: 7}})
	assert.Equal(t, "Submit it with a priority above 7.", whyQueued(f.inquiry(), "t3")[1].Advice)
}

func TestWhyAnForHostIsKept(t *testing.T) {
	for want, c := range map[string]struct {
		arrange func(*scheduler.Inquiry)
		setting string
	}{
		"It is kept for another 2m, because it has been idle for 3m": {func(q *scheduler.Inquiry) { q.Pool.IdleTimeout = model.Duration(5 * time.Minute) }, "idle_timeout"},
		"must have 1 host up":          {func(q *scheduler.Inquiry) { q.Pool.MinHosts = 1 }, "min_hosts"},
		"the pool's spare slots":       {func(q *scheduler.Inquiry) { q.Pool.Spare = 1 }, "spare"},
		"its current paid hour":        {func(q *scheduler.Inquiry) { q.Pool.HourlyBilling = true }, "hourly_billing"},
		"is marked to be kept":         {func(q *scheduler.Inquiry) { q.Hosts[0].Kept = true }, ""},
		"but the fleet is paused":      {func(q *scheduler.Inquiry) { q.Paused = true }, ""},
		"drawdown job is switched off": {func(q *scheduler.Inquiry) { q.Off = []model.JobType{model.JobDrawdown} }, "jobs.drawdown.disabled"},
		"is about to be retired":       {func(*scheduler.Inquiry) {}, ""},
	} {
		f := newFleet()
		f.addIdle(3 * time.Minute).LastSeen = f.Now
		q := f.inquiry()
		c.arrange(q)
		reasons := scheduler.WhyHost(q, &q.Hosts[0])
		assert.Contains(t, reasons[0].Text, want)
		assert.Equal(t, c.setting, reasons[0].Setting, want)
		assert.Equal(t, strings.Contains(reasons[0].Text, "retired"), scheduler.Allocate(q.Snapshot).Drawdown != nil, "it agrees with allocate: %s", want)
		assert.Contains(t, strings.ToLower(text(scheduler.WhyPool(q))), strings.ToLower(want))
	}
}

func TestWhyEndedNamesTheSettingThatEndedIt(t *testing.T) {
	for outcome, setting := range map[model.Outcome]string{
		model.OutcomeTimedOut: "timeout", model.OutcomeOutOfMemory: "memory", model.OutcomeLost: "retries", model.OutcomeExited: "",
	} {
		task := record.Task{State: model.TaskFailed, Reason: "so it went", Attempts: []model.Attempt{{Outcome: outcome}}}
		reasons := scheduler.WhyEnded(&task)
		assert.Equal(t, "It failed: so it went.", text(reasons))
		assert.Equal(t, setting, reasons[0].Setting)
	}
}

func TestWhyNamesEveryLimitThatBinds(t *testing.T) {
	f := newFleet()
	f.Pool.MaxHosts, f.Pool.MaxHourlySpend = 1, 0.07
	f.addIdle(time.Minute).Cordoned = true
	f.enqueue(1, scheduler.Task{Shape: record.Shape{User: "ada", Slots: 1}})
	assert.Equal(t, "Raise max_hosts of pool linux, which is 1, and max_hourly_spend too, which is 0.07; or run `muster hosts uncordon h1`.",
		whyQueued(f.inquiry(), "t1")[0].Advice)

	q := f.inquiry()
	q.Limited, q.Off = map[string]int{"bob": 2}, []model.JobType{model.JobAllocate}
	assert.Contains(t, text(scheduler.WhyPool(q)), "The limit of bob holds back 2 more queued tasks")
	assert.Equal(t, 1, strings.Count(text(scheduler.WhyPool(q)), "switched off"))
}

func TestWhyWaitsForEnoughRoomNotTheFirstEnd(t *testing.T) {
	f := newFleet()
	f.Pool.MaxHosts, f.Pool.Sizes[0].Resources = 1, cores(2)
	host := f.addBusy(f.taking(8*time.Second, 0), time.Second)
	host.Work = append(host.Work, record.Assignment{Task: "long", Name: f.taking(280*time.Second, 0), Resources: cores(1), AssignedAt: f.Now})
	f.enqueue(1, scheduler.Task{Shape: record.Shape{Resources: cores(2)}})
	assert.Contains(t, text(whyQueued(f.inquiry(), "t1")), "come free in 4m40s, when long")
}

func TestWhyNamesTheMinimumThatIsInForce(t *testing.T) {
	for scheduled, setting := range map[bool]string{false: "min_hosts", true: "min_schedule"} {
		f := newFleet()
		f.Pool.MinHosts, f.Pool.MinSchedule = 1, []model.MinWindow{{}}
		f.addIdle(10 * time.Second)
		q := f.inquiry()
		q.Scheduled = scheduled
		assert.Equal(t, setting, scheduler.WhyHost(q, &q.Hosts[0])[0].Setting, "though idle_timeout has not passed")
	}
}

func TestWhyGivesNoHopeToATaskThatCanRunNowhere(t *testing.T) {
	lab, cloud := newFleet(), newFleet()
	lab.addIdle(time.Minute)
	lab.Pool = model.NewPool("lab", model.ProviderStatic)
	lab.enqueue(2, scheduler.Task{Shape: record.Shape{Pool: "lab", Resources: cores(1), Selector: model.Labels{"os": "x"}}})
	assert.Equal(t, "No machine in pool lab has the labels os=x.\nPool linux, which it overflows into, has no size or labels for it either.",
		text(scheduler.WhyQueued(lab.inquiry(), cloud.inquiry(), &record.Task{}, &lab.Queue[1])))
}
