package fleet

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

const machinePrefix = "mb_"

// machineHash is no bearer token's hash, so a machine's secret opens nothing but its scripts.
func machineHash(secret string) string { return "boot:" + digest(secret) }

// RegisterHost records a machine that boots from the network. It is unreachable, and so no supply, until it asks.
func (f *Fleet) RegisterHost(ctx context.Context, caller Caller, machine model.HostRegistration) (model.RegisteredHost, error) {
	mac, err := netboot.ParseMAC(machine.MAC)
	if err != nil {
		return model.RegisteredHost{}, Refuse(Invalid, "%s", err)
	}
	if err := checkEnrolment(caller, protocol.Join{Name: machine.Name, Pools: machine.Pools, Labels: machine.Labels, Capacity: machine.Capacity}); err != nil {
		return model.RegisteredHost{}, err
	}
	servers, err := f.store.Servers(ctx)
	if err != nil {
		return model.RegisteredHost{}, err
	}
	var address string
	if len(servers) > 0 {
		address = servers[0].URL
	}
	secret := machinePrefix + rand.Text()
	host, err := writeFor(ctx, f, store.Reads{}, func(c change, host *record.Host) error {
		h := &record.Host{
			ID: ids.Host.New(), Name: machine.Name, MAC: mac, Physical: true, Labels: machine.Labels, Capacity: machine.Capacity, CreatedAt: c.Now,
		}
		err := c.register(caller, h, machine.Pools, secret)
		*host = *h
		return err
	})
	if err != nil {
		return model.RegisteredHost{}, err
	}
	return model.RegisteredHost{
		Host: host.API(), Secret: secret,
		IPXEURL: address + netboot.ScriptPath(netboot.IPXE, mac, secret), GRUBURL: address + netboot.ScriptPath(netboot.GRUB, mac, secret),
	}, nil
}

func (c change) register(caller Caller, h *record.Host, pools []string, secret string) error {
	if other := c.HostNamed(h.Name); other != nil {
		return Refuse(Conflict, "a machine named %s is already enrolled as %s: choose another --name, or run muster hosts terminate %s first", h.Name, other.ID, other.ID)
	}
	if other := c.HostWithMAC(h.MAC); other != nil {
		return Refuse(Conflict, "%s is already the address of %s: check --mac, or run muster hosts terminate %s first", h.MAC, other.Name, other.ID)
	}
	if err := c.setPools(h, pools); err != nil {
		return err
	}
	token := model.Token{ID: h.ID, TokenSpec: model.TokenSpec{User: h.ID, Role: model.RoleHost}, CreatedAt: c.Now}
	c.Tokens.Save(h.ID, &store.Token{Token: token, Hash: machineHash(secret)})
	c.setHostState(h, model.HostUnreachable, fmt.Sprintf("registered by %s with %s, and has not yet asked for a boot script", caller.User, h.Capacity))
	return nil
}

// Machine returns the network-booted machine that has both the address and the secret. It looks up the secret's
// hash, so the time taken tells nothing of the secret, and it does not say which of the two is wrong.
func (f *Fleet) Machine(ctx context.Context, address, secret string) (*record.Host, error) {
	mac, err := netboot.ParseMAC(address)
	if err != nil {
		return nil, Refuse(Invalid, "%s", err)
	}
	var h *record.Host
	token, err := f.tokenByHash(ctx, machineHash(secret))
	if err == nil {
		h, err = f.store.Host(ctx, token.User)
	}
	switch {
	case errors.Is(err, store.ErrNotFound) || err == nil && h.MAC != mac:
		return nil, Refuse(Forbidden, "no machine has the MAC address %s and this secret: use the URL that muster hosts add printed for it", mac)
	case err != nil:
		return nil, err
	case h.State == model.HostTerminated:
		return nil, errTerminated(h)
	}
	return h, nil
}
