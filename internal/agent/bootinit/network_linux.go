package bootinit

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/mongodb/grip"
	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
)

const (
	retryPause = 500 * time.Millisecond
	minRenewal = 30 * time.Second
)

// startNetwork configures the interface that the machine booted from, unless the kernel's ip= argument has.
func startNetwork(ctx context.Context, mac string, limit time.Duration) error {
	if loopback, err := netlink.LinkByName("lo"); err == nil {
		grip.Warning(ctx, errors.Wrap(netlink.LinkSetUp(loopback), "bringing up lo"))
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	tried := map[string]bool{}
	for lastError := ""; ; time.Sleep(retryPause) {
		loadDrivers(limited, tried)
		link, err := bringUp(mac)
		if err == nil {
			if addresses, _ := netlink.AddrList(link, netlink.FAMILY_V4); len(addresses) > 0 {
				return nil
			}
			var renewal time.Duration
			if renewal, err = lease(limited, link); err == nil {
				go keepLease(ctx, link, renewal)
				return nil
			}
		}
		if limited.Err() != nil {
			return err
		}
		grip.InfoWhen(ctx, err.Error() != lastError, "waiting for the network: "+err.Error())
		lastError = err.Error()
	}
}

// loadDrivers has the initrd's modprobe, if there is one, load the drivers of the devices that are new. A bus's
// driver may bring more devices.
func loadDrivers(ctx context.Context, tried map[string]bool) {
	files, _ := filepath.Glob("/sys/bus/*/devices/*/modalias") // the pattern is valid
	var aliases []string
	for _, file := range files {
		content, _ := os.ReadFile(file)
		if alias := strings.TrimSpace(string(content)); alias != "" && !tried[alias] {
			tried[alias], aliases = true, append(aliases, alias)
		}
	}
	if len(aliases) > 0 {
		_ = exec.CommandContext(ctx, "modprobe", append([]string{"-q", "-a"}, aliases...)...).Run() // most have no module
	}
}

func bringUp(mac string) (netlink.Link, error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, errors.Wrap(err, "listing interfaces")
	}
	for _, link := range links {
		if link.Attrs().HardwareAddr.String() == mac {
			return link, errors.Wrapf(netlink.LinkSetUp(link), "bringing up %s", link.Attrs().Name)
		}
	}
	return nil, errors.Errorf("no interface has the address %s: build its driver into the kernel, or put it and modprobe in an initrd", mac)
}

// lease takes an address by DHCP, and returns when to ask again.
func lease(ctx context.Context, link netlink.Link) (time.Duration, error) {
	client, err := nclient4.New(link.Attrs().Name, nclient4.WithTimeout(time.Second))
	if err != nil {
		return 0, errors.Wrap(err, "starting DHCP")
	}
	defer client.Close()
	granted, err := client.Request(ctx)
	if err != nil {
		return 0, errors.Wrap(err, "asking for an address by DHCP")
	}
	return max(granted.ACK.IPAddressLeaseTime(time.Hour)/2, minRenewal), configure(link, granted.ACK)
}

func keepLease(ctx context.Context, link netlink.Link, renewal time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewal):
		}
		var err error
		if renewal, err = lease(ctx, link); err != nil {
			grip.Warning(ctx, err.Error())
			renewal = minRenewal
		}
	}
}

func configure(link netlink.Link, ack *dhcpv4.DHCPv4) error {
	address := &net.IPNet{IP: ack.YourIPAddr, Mask: ack.SubnetMask()}
	if address.Mask == nil {
		address.Mask = address.IP.DefaultMask()
	}
	if err := netlink.AddrReplace(link, &netlink.Addr{IPNet: address}); err != nil {
		return errors.Wrapf(err, "setting the address %s", address)
	}
	if routers := ack.Router(); len(routers) > 0 {
		if err := netlink.RouteReplace(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: routers[0]}); err != nil {
			return errors.Wrapf(err, "routing through %s", routers[0])
		}
	}
	return writeResolvers(ack)
}

func writeResolvers(ack *dhcpv4.DHCPv4) error {
	if len(ack.DNS()) == 0 {
		return nil
	}
	var lines []string
	for _, server := range ack.DNS() {
		lines = append(lines, "nameserver "+server.String())
	}
	if domain := strings.Fields(ack.DomainName()); len(domain) > 0 {
		lines = append(lines, "search "+strings.Join(domain, " "))
	}
	if err := os.MkdirAll("/etc", 0o755); err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(os.WriteFile("/etc/resolv.conf", []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}
