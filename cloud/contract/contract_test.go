package contract

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/cloud/cloudtest"
	"github.com/musterfleet/muster/model"
)

type (
	requests = []cloud.Request
	machines = []cloud.Machine
)

// fixture is a provider whose calls can be replaced. By default they go to own.
type fixture struct {
	*cloudtest.Cloud
	own, foreign cloud.Provider
	launch       func(context.Context, requests) []cloud.Launched
	terminate    func(context.Context, machines) []cloud.Terminated
	list         func(context.Context) (machines, error)
}

func (f *fixture) Launch(ctx context.Context, r requests) []cloud.Launched { return f.launch(ctx, r) }
func (f *fixture) List(ctx context.Context) (machines, error)              { return f.list(ctx) }
func (f *fixture) Terminate(ctx context.Context, m machines) []cloud.Terminated {
	return f.terminate(ctx, m)
}

func newFixture() *fixture {
	f := &fixture{Cloud: cloudtest.New()}
	f.own = f.Provider(cloud.Scope{Installation: "own", Pool: model.Pool{Name: "p"}})
	f.foreign = f.Provider(cloud.Scope{Installation: "foreign", Pool: model.Pool{Name: "p"}})
	f.launch, f.terminate, f.list = f.own.Launch, f.own.Terminate, f.own.List
	return f
}

func (f *fixture) run(ctx context.Context) (passed, failed []string) {
	Suite{Provider: f, Foreign: f.foreign, Size: model.Size{Name: "small"}}.Run(ctx, func(check string, err error) {
		if err == nil {
			passed = append(passed, check)
		} else {
			failed = append(failed, check)
		}
	})
	return passed, failed
}

func TestASlowAndUnreliableCloudPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		f.Plant("own", "p", "h-bystander")
		f.EndSlowly(3)
		f.Lag(true)
		time.AfterFunc(time.Minute, func() { f.Lag(false) })
		for _, call := range []cloudtest.Call{cloudtest.Launch, cloudtest.Terminate, cloudtest.List} {
			f.Inject(call, cloudtest.LostReply(), cloudtest.Refusal(cloud.Throttled))
		}
		passed, failed := f.run(t.Context())
		assert.Empty(t, failed)
		assert.Len(t, passed, 12)
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(f.Asked(cloudtest.Launch)))), Machines)
		if assert.Len(t, f.Machines(), 1) {
			assert.Equal(t, "h-bystander", f.Machines()[0].Host)
		}
	})
}

func TestAnInterruptedRunCleansUp(t *testing.T) {
	f := newFixture()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	gate := f.Hang(cloudtest.Launch)
	go func() { <-gate.Reached(); cancel() }()
	passed, failed := f.run(ctx)
	assert.Equal(t, []string{Launches}, failed)
	assert.Equal(t, []string{CleansUp}, passed)
	assert.Empty(t, f.Machines())
}

// duplicating makes a further machine in each launch that is picked.
func (f *fixture) duplicating(picked func(requests) bool) {
	f.launch = func(ctx context.Context, r requests) []cloud.Launched {
		results := f.own.Launch(ctx, r)
		if picked(r) {
			f.Plant("own", "p", r[0].Host)
		}
		return results
	}
}

// ignoring answers gone for the machines that are picked, and leaves them running.
func (f *fixture) ignoring(picked func(cloud.Machine) bool) {
	f.terminate = func(ctx context.Context, m machines) []cloud.Terminated {
		m = slices.Clone(m)
		for i := range m {
			if picked(m[i]) {
				m[i] = cloud.Machine{ID: "none"}
			}
		}
		return f.own.Terminate(ctx, m)
	}
}

func TestEachBrokenRuleIsCaught(t *testing.T) {
	for check, breakIt := range map[string]func(*fixture){
		Launches: func(f *fixture) {
			f.launch = func(ctx context.Context, r requests) []cloud.Launched { return f.own.Launch(ctx, r)[1:] }
		},
		Lists: func(f *fixture) {
			f.list = func(ctx context.Context) (machines, error) {
				listed, err := f.own.List(ctx)
				for i := range listed {
					listed[i].Size = ""
				}
				return listed, err
			}
		},
		KeepsOrder: func(f *fixture) {
			f.launch = func(ctx context.Context, r requests) []cloud.Launched {
				results := f.own.Launch(ctx, r)
				slices.Reverse(results)
				return results
			}
		},
		Repeats: func(f *fixture) { f.duplicating(func(requests) bool { return len(f.Asked(cloudtest.Launch)) == 4 }) },
		Races:   func(f *fixture) { f.duplicating(func(r requests) bool { return len(r) == 1 }) },
		HidesForeign: func(f *fixture) {
			f.list = func(context.Context) (listed machines, _ error) {
				for _, m := range f.Machines() {
					listed = append(listed, m.Machine)
				}
				return listed, nil
			}
		},
		UnknownIsGone: func(f *fixture) {
			f.terminate = func(ctx context.Context, m machines) []cloud.Terminated {
				results := f.own.Terminate(ctx, m)
				for i := range m {
					results[i].Gone = slices.Contains(f.Asked(cloudtest.Launch), m[i].Host)
				}
				return results
			}
		},
		EndsByID:   func(f *fixture) { f.ignoring(func(m cloud.Machine) bool { return m.ID != "" }) },
		EndsByHost: func(f *fixture) { f.ignoring(func(m cloud.Machine) bool { return m.ID == "" }) },
		SparesOthers: func(f *fixture) {
			f.terminate = func(ctx context.Context, m machines) []cloud.Terminated {
				all, _ := f.own.List(ctx)
				f.own.Terminate(ctx, all)
				return f.own.Terminate(ctx, m)
			}
		},
		SparesForeign: func(f *fixture) {
			f.terminate = func(ctx context.Context, m machines) []cloud.Terminated {
				f.foreign.Terminate(ctx, m)
				return f.own.Terminate(ctx, m)
			}
		},
	} {
		t.Run(check, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture()
				breakIt(f)
				_, failed := f.run(t.Context())
				if assert.NotEmpty(t, failed) {
					assert.Equal(t, check, failed[0])
				}
				assert.Equal(t, check == EndsByID, len(f.Machines()) > 0, "machines are left only if they cannot be ended")
				assert.Equal(t, check == EndsByID, slices.Contains(failed, CleansUp))
			})
		})
	}
}
