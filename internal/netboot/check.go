// Package netboot makes what a network-booted machine loads: its firmware's script, and the archive that holds its
// agent and task.
package netboot

import (
	"cmp"
	"encoding/hex"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

const maxWord = 1024

// None of these admits white space, quotes, $, \ or #, and no word that they admit is an operator such as || or ;.
var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+~-]*$`)
	urlPattern  = regexp.MustCompile(`^https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~/%+=&?:@,-]*)?$`)
	argPattern  = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9_./:,;=+@%~^!*?()\[\]-]*$`)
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
	if err != nil {
		address, err = hex.DecodeString(spelling)
	}
	if err != nil || len(address) != 6 || address.String() == "00:00:00:00:00:00" || address.String() == "ff:ff:ff:ff:ff:ff" {
		return "", errors.Errorf("%.40q is not a MAC address: write one such as 52:54:00:12:34:56", text)
	}
	return address.String(), nil
}

// IsURL tells a URL from a name in the boot folder.
func IsURL(file string) bool { return strings.Contains(file, "://") }

// CheckFile accepts a kernel's or an initrd's location.
func CheckFile(file string) error {
	switch {
	case len(file) > maxWord:
		return errors.Errorf("%.40q... is too long: use at most %d characters", file, maxWord)
	case IsURL(file):
		return checkURL(file)
	case !namePattern.MatchString(file):
		return errors.Errorf("%.80q is neither an HTTP URL nor a plain name in the boot folder: "+
			"start a name with a letter or digit, and use only letters, digits and . _ + ~ -", file)
	}
	return nil
}

func checkURL(address string) error {
	if _, err := url.Parse(address); err != nil || !urlPattern.MatchString(address) {
		return errors.Errorf("URL %.80q is not allowed in a boot script: use http or https with no user name, "+
			"and percent-encode all but letters, digits and . _ ~ / + = & ? : @ , -", address)
	}
	return nil
}

// CheckArg accepts one kernel argument.
func CheckArg(arg string) error {
	switch {
	case len(arg) > maxWord || !argPattern.MatchString(arg):
		return errors.Errorf("kernel argument %.80q is not allowed in a boot script: give one argument in each item, "+
			"of letters, digits and _ - . / : , ; = + @ %% ~ ^ ! * ? ( ) [ ] that starts with a letter or digit, or is --", arg)
	case strings.HasPrefix(arg, markerKey):
		return errors.Errorf("kernel argument %.80q is one that Muster sets: remove it", arg)
	}
	return nil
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
