package contract

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
)

// account calls a provider as Muster would, and remembers every machine that may have come of it.
type account struct {
	provider cloud.Provider
	template cloud.Request

	mutex sync.Mutex
	ids   map[string][]string // for each host that was asked for, the machines that it was seen with
}

func newAccount(provider cloud.Provider, template cloud.Request) *account {
	return &account{provider: provider, template: template, ids: map[string][]string{}}
}

func (a *account) note(host, id string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	known := a.ids[host]
	if id != "" && !slices.Contains(known, id) {
		known = append(known, id)
	}
	a.ids[host] = known
}

func (a *account) known() map[string][]string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return maps.Clone(a.ids)
}

// machine returns a host's first machine, which has no id if none was seen.
func (a *account) machine(host string) cloud.Machine {
	machine := cloud.Machine{Host: host, Size: a.template.Size.Name}
	if ids := a.known()[host]; len(ids) > 0 {
		machine.ID = ids[0]
	}
	return machine
}

func (a *account) launch(ctx context.Context, hosts ...string) error {
	requests := slices.Repeat([]cloud.Request{a.template}, len(hosts))
	for i, host := range hosts {
		requests[i].Host = host
		a.note(host, "")
	}
	return retry(ctx, func() (failure error) {
		results := a.provider.Launch(ctx, requests)
		if len(results) != len(requests) {
			return broken("launch returned %d results for %d requests", len(results), len(requests))
		}
		for i, result := range results {
			a.note(hosts[i], result.MachineID)
			if result.Err != nil {
				failure = result.Err
			} else if result.MachineID == "" {
				failure = broken("launch returned neither a machine nor an error for host %s", hosts[i])
			}
		}
		return failure
	})
}

func (a *account) list(ctx context.Context) (listed []cloud.Machine, err error) {
	err = retry(ctx, func() (err error) {
		listed, err = a.provider.List(ctx)
		return err
	})
	known := a.known()
	for _, machine := range listed {
		if _, ours := known[machine.Host]; ours {
			a.note(machine.Host, machine.ID)
		}
	}
	return listed, err
}

func (a *account) awaitListed(ctx context.Context, host string) (found cloud.Machine, err error) {
	err = await(ctx, "host "+host+" to be listed", func() (bool, error) {
		listed, err := a.list(ctx)
		i := slices.IndexFunc(listed, func(m cloud.Machine) bool { return m.Host == host })
		if i >= 0 {
			found = listed[i]
		}
		return i >= 0, err
	})
	return found, err
}

func (a *account) awaitUnlisted(ctx context.Context, ended func(cloud.Machine) bool) error {
	return await(ctx, "list to drop a machine that terminate called gone", func() (bool, error) {
		listed, err := a.list(ctx)
		return !slices.ContainsFunc(listed, ended), err
	})
}

func (a *account) oneMachineEach(ctx context.Context, hosts ...string) error {
	for _, host := range hosts {
		if _, err := a.awaitListed(ctx, host); err != nil {
			return err
		}
		if ids := a.known()[host]; len(ids) > 1 {
			return errors.Errorf("host %s has had machines %s: the host id must be the idempotency key", host, strings.Join(ids, ", "))
		}
	}
	return nil
}

func (a *account) survives(ctx context.Context, host string) error {
	if a.machine(host).ID == "" {
		return errors.Errorf("this cannot be checked, as host %s was never launched", host)
	}
	_, err := a.awaitListed(ctx, host)
	return errors.WithMessage(err, "a machine that should have been left alone is missing")
}

// terminate repeats the call until every machine is gone.
func (a *account) terminate(ctx context.Context, machines ...cloud.Machine) error {
	return await(ctx, "terminate to answer gone", func() (bool, error) {
		err := retry(ctx, func() (failure error) {
			results := a.provider.Terminate(ctx, machines)
			if len(results) != len(machines) {
				return broken("terminate returned %d results for %d machines", len(results), len(machines))
			}
			var left []cloud.Machine
			for i, result := range results {
				if result.Err != nil {
					failure = result.Err
				}
				if result.Err != nil || !result.Gone {
					left = append(left, machines[i])
				}
			}
			machines = left
			return failure
		})
		return len(machines) == 0, err
	})
}

// cleanUp lists after each round, to find the machines that no launch owned up to.
func (a *account) cleanUp(ctx context.Context) error {
	hosts := slices.Sorted(maps.Keys(a.known()))
	if len(hosts) == 0 {
		return nil
	}
	err := await(ctx, "list to drop the machines", func() (bool, error) {
		ending := a.terminate(ctx, a.everyMachine()...)
		before := len(a.everyMachine())
		listed, err := a.list(ctx)
		if ending != nil && len(a.everyMachine()) == before {
			return false, ending
		}
		return !slices.ContainsFunc(listed, func(m cloud.Machine) bool { return slices.Contains(hosts, m.Host) }), err
	})
	return errors.WithMessagef(err, "look for machines of hosts %s, and end them by hand", strings.Join(hosts, ", "))
}

func (a *account) everyMachine() (machines []cloud.Machine) {
	for host, ids := range a.known() {
		if len(ids) == 0 {
			ids = []string{""}
		}
		for _, id := range ids {
			machines = append(machines, cloud.Machine{ID: id, Host: host, Size: a.template.Size.Name})
		}
	}
	return machines
}
