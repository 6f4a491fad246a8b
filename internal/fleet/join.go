package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

const (
	minHostSecret = len(protocol.HostSecretPrefix) + 26
	maxHostPools  = 32
)

// Join makes an agent's own secret its host's credential, and returns the host's id. Repeating it is harmless.
func (f *Fleet) Join(ctx context.Context, caller Caller, join protocol.Join) (string, error) {
	if !strings.HasPrefix(join.Secret, protocol.HostSecretPrefix) || len(join.Secret) < minHostSecret {
		return "", Refuse(Invalid, "a host's secret must start with %s and have at least %d characters", protocol.HostSecretPrefix, minHostSecret)
	}
	if caller.Role == RoleLaunched {
		return caller.User, f.joinLaunched(ctx, caller.Pools[0], caller.User, join.Secret)
	}
	if err := checkEnrolment(caller, join); err != nil {
		return "", err
	}
	reads := store.Reads{HostNames: []string{join.Name}, TokenHashes: []string{digest(join.Secret)}}
	return writeFor(ctx, f, reads, func(c change, id *string) (err error) {
		*id, err = c.enrol(caller, join)
		return err
	})
}

func (f *Fleet) joinLaunched(ctx context.Context, pool, id, secret string) error {
	recorded, err := writeFor(ctx, f, store.Reads{Hosts: []string{id}}, func(c change, recorded *bool) error {
		h := c.Hosts.Get(id)
		if *recorded = h != nil; h == nil {
			c.Prompt(model.JobReconcile, pool)
			return nil
		}
		if h.State == model.HostTerminated || h.State == model.HostDecommissioned {
			return errTerminated(h)
		}
		if c.Tokens.Get(id) != nil {
			if !c.hasSecret(h, secret) {
				return Refuse(Forbidden, "the launch credential of %s has been used already", id)
			}
			return nil
		}
		c.welcome(h, secret)
		// An orphan is adopted at its first poll, together with whatever it is running.
		if h.State != model.HostOrphan {
			c.bootSucceeded(h)
			c.setHostState(h, model.HostRunning, fmt.Sprintf("its agent made contact, %s after the host was ordered", brief(c.Now.Sub(h.CreatedAt))))
		}
		return nil
	})
	if err == nil && !recorded {
		return Refuse(TryLater, "host %s has no record, and is adopted once its provider has listed it", id)
	}
	if err == nil {
		// The commit may have taken long, or an earlier answer been lost, and the agent cannot poll until it has one.
		f.hear(id)
	}
	return err
}

func errTerminated(h *record.Host) error {
	return Refuse(Gone, "host %s is %s: %s", h.ID, h.State, h.Reason)
}

func (c change) hasSecret(h *record.Host, secret string) bool {
	token := c.Tokens.Get(h.ID)
	return token != nil && token.Hash == digest(secret)
}

func (c change) welcome(h *record.Host, secret string) {
	token := model.Token{ID: h.ID, TokenSpec: model.TokenSpec{User: h.ID, Role: model.RoleHost}, CreatedAt: c.Now}
	c.Tokens.Save(h.ID, &store.Token{Token: token, Hash: digest(secret)})
	h.JoinedAt, h.IdleSince = c.Now, c.Now
	c.Hosts.Save(h.ID, h)
}

func checkEnrolment(caller Caller, join protocol.Join) error {
	if err := spec.CheckName("host", join.Name); err != nil {
		return Refuse(Invalid, "%s", err)
	}
	if err := spec.CheckLabels(join.Labels); err != nil {
		return Refuse(Invalid, "%s", err)
	}
	if err := checkCapacity(join.Capacity); err != nil || caller.Role == model.RoleAdmin {
		return err
	}
	for _, pool := range join.Pools {
		if !slices.Contains(caller.Pools, pool) {
			return Refuse(Forbidden, "this token enrols machines in %s, not in %q", strings.Join(caller.Pools, ", "), pool)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(join.Labels)) {
		if allowed, ok := caller.Labels[key]; !ok || allowed != "*" && allowed != join.Labels[key] {
			return Refuse(Forbidden, "this token does not allow the label %s=%s: make one with --label %s=%s", key, join.Labels[key], key, join.Labels[key])
		}
	}
	return nil
}

func checkCapacity(capacity model.Resources) error {
	if capacity.CPUs <= 0 || capacity.Memory <= 0 {
		return Refuse(Invalid, "a machine must have CPUs and memory, and this one claims %s", capacity)
	}
	for kind, n := range capacity.Devices {
		if err := spec.CheckName("device", kind); err != nil || n < 0 {
			return Refuse(Invalid, "%d of device %q is not something that a machine can have", n, kind)
		}
	}
	return nil
}

func (c change) enrol(caller Caller, join protocol.Join) (string, error) {
	if h := c.HostNamed(join.Name); h != nil {
		if !c.hasSecret(h, join.Secret) {
			return "", Refuse(Conflict, "a machine named %s is already enrolled as %s: choose another --name, or run muster hosts terminate %s first", h.Name, h.ID, h.ID)
		}
		return h.ID, nil
	}
	if c.SecretInUse(digest(join.Secret)) {
		return "", Refuse(Conflict, "this secret belongs to another host: enrol with an empty data folder")
	}
	h := &record.Host{ID: ids.Host.New(), Name: join.Name, Physical: true, Labels: join.Labels, Capacity: join.Capacity, CreatedAt: c.Now}
	if err := c.setPools(h, join.Pools); err != nil {
		return "", err
	}
	c.welcome(h, join.Secret)
	c.setHostState(h, model.HostRunning, fmt.Sprintf("enrolled as %s with %s, by the token of %s", h.Name, h.Capacity, caller.User))
	return h.ID, nil
}

// setPools has a physical machine serve the pools. It writes them, so that none can be removed meanwhile.
func (c change) setPools(h *record.Host, names []string) error {
	if len(names) == 0 || len(names) > maxHostPools {
		return Refuse(Invalid, "a machine must serve between 1 and %d pools", maxHostPools)
	}
	h.Pool, h.Pools = names[0], nil
	for _, name := range names {
		pool := c.Pools.Get(name)
		switch {
		case pool == nil:
			return noSuch("pool", name)
		case !pool.Settings.Physical():
			return Refuse(Invalid, "pool %s launches its own hosts: a machine can enrol only in a pool whose provider is static", name)
		case pool.Deleting:
			return Refuse(Conflict, "pool %s is being deleted", name)
		case !h.Serves(name):
			h.Pools = append(h.Pools, name)
			pool.Epoch++
			c.Pools.Save(name, pool)
		}
	}
	return nil
}
