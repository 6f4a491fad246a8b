// Package netboot serves the machines that boot from the network: it registers them, hands each its next attempt, and
// makes what it loads, which is its firmware's script and the archive that holds its agent and task.
package netboot

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

// ParseMAC reads an Ethernet address in any usual spelling, and returns it in lower case with colons.
func ParseMAC(text string) (string, error) {
	spelling := text
	if len(text) == len("01-52-54-00-12-34-56") {
		spelling = strings.TrimPrefix(text, "01-") // PXE puts the hardware type first
	}
	if octets := strings.Split(spelling, ":"); len(octets) == 6 {
		for i, octet := range octets {
			if len(octet) == 1 { // as arp and dhcpd print them
				octets[i] = "0" + octet
			}
		}
		spelling = strings.Join(octets, ":")
	}
	address, err := net.ParseMAC(spelling)
	if err != nil || len(address) != 6 || address.String() == "00:00:00:00:00:00" || address.String() == "ff:ff:ff:ff:ff:ff" {
		return "", errors.Errorf("%.40q is not a MAC address: write one such as 52:54:00:12:34:56", text)
	}
	return address.String(), nil
}

// Merge lays a task's boot section over its pool's. Either may be nil.
func Merge(pool, own *model.Boot) model.Boot {
	pool, own = cmp.Or(pool, &model.Boot{}), cmp.Or(own, &model.Boot{})
	merged := model.Boot{Kernel: cmp.Or(own.Kernel, pool.Kernel), Initrds: pool.Initrds, Args: slices.Concat(pool.Args, own.Args)}
	if len(own.Initrds) > 0 {
		merged.Initrds = own.Initrds
	}
	return merged
}

// Files lists a boot section's kernel, if it has one, and its initrds.
func Files(boot model.Boot) []string {
	if boot.Kernel == "" {
		return boot.Initrds
	}
	return append([]string{boot.Kernel}, boot.Initrds...)
}
