package store

import (
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// HostWithMAC returns the network-booted machine that has the address and is not terminated, or nil.
func (tx *Tx) HostWithMAC(mac string) *record.Host {
	return tx.Hosts.with("live_mac", mac, func(h *record.Host) bool {
		return h.MAC == mac && h.State != model.HostTerminated
	})
}
