package spec

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
)

const maxBootWord = 1024

// None of these admits white space, quotes, $, \ or #, and no word that they admit is an operator such as || or ;.
var (
	bootNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+~-]*$`)
	bootURLPattern  = regexp.MustCompile(`^https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~/%+=&?:@,-]*)?$`)
	bootArgPattern  = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9_./:,;=+@%~^!*?()\[\]-]*$`)
)

// IsURL tells a URL from a name in the boot folder.
func IsURL(file string) bool { return strings.Contains(file, "://") }

// CheckBootFile accepts a kernel's or an initrd's location.
func CheckBootFile(file string) error {
	switch {
	case len(file) > maxBootWord:
		return errors.Errorf("%.40q... is too long: use at most %d characters", file, maxBootWord)
	case IsURL(file):
		return CheckBootURL(file)
	case !bootNamePattern.MatchString(file):
		return errors.Errorf("%.80q is neither an HTTP URL nor a plain name in the boot folder: "+
			"start a name with a letter or digit, and use only letters, digits and . _ + ~ -", file)
	}
	return nil
}

// CheckBootURL accepts an address that a boot script may hold.
func CheckBootURL(address string) error {
	if _, err := url.Parse(address); err != nil || !bootURLPattern.MatchString(address) {
		return errors.Errorf("URL %.80q is not allowed in a boot script: use http or https with no user name, "+
			"and percent-encode all but letters, digits and . _ ~ / + = & ? : @ , -", address)
	}
	return nil
}

// CheckBootArg accepts one kernel argument.
func CheckBootArg(arg string) error {
	switch {
	case len(arg) > maxBootWord || !bootArgPattern.MatchString(arg):
		return errors.Errorf("kernel argument %.80q is not allowed in a boot script: give one argument in each item, "+
			"of letters, digits and _ - . / : , ; = + @ %% ~ ^ ! * ? ( ) [ ] that starts with a letter or digit, or is --", arg)
	case strings.HasPrefix(arg, protocol.BootMarkerKey):
		return errors.Errorf("kernel argument %.80q is one that Muster sets: remove it", arg)
	}
	return nil
}
