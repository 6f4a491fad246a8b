package mongod

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
)

const (
	mirrorVariable = "MUSTER_MONGOD_MIRROR"
	officialSite   = "https://fastdl.mongodb.org"
)

// platform is what decides which of MongoDB's archives a machine can run.
type platform struct {
	os, arch string
	// release holds the variables of os-release(5).
	release map[string]string
}

func archiveURL() (*url.URL, error) {
	base, err := url.Parse(cmp.Or(os.Getenv(mirrorVariable), officialSite))
	if err != nil || base.Host == "" || (base.Scheme != "https" && base.Scheme != "http") {
		return nil, errors.Errorf("%s must be an http or https URL, such as %s", mirrorVariable, officialSite)
	}
	path, err := thisPlatform().archivePath()
	if err != nil {
		return nil, err
	}
	return base.JoinPath(path), nil
}

func thisPlatform() platform {
	content, _ := os.ReadFile("/etc/os-release") // macOS has none
	return platform{os: runtime.GOOS, arch: runtime.GOARCH, release: parseOSRelease(string(content))}
}

func parseOSRelease(content string) map[string]string {
	release := map[string]string{}
	for line := range strings.Lines(content) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			release[name] = strings.Trim(value, `"'`)
		}
	}
	return release
}

func (p platform) archivePath() (string, error) {
	arch := map[string]string{
		"linux/amd64": "x86_64", "linux/arm64": "aarch64",
		"darwin/amd64": "x86_64", "darwin/arm64": "arm64",
	}[p.os+"/"+p.arch]
	if arch != "" && p.os == "darwin" {
		return fmt.Sprintf("osx/mongodb-macos-%s-%s.tgz", arch, version), nil
	}
	if build := p.linuxBuild(); arch != "" && build != "" {
		return fmt.Sprintf("linux/mongodb-linux-%s-%s-%s.tgz", arch, build, version), nil
	}
	name := cmp.Or(p.release["PRETTY_NAME"], p.os)
	return "", errors.Errorf("MongoDB publishes no archive for %s on %s", name, p.arch)
}

// linuxBuild names the distribution's own build or, failing that, one made for
// the same OpenSSL and an older glibc. Whether it runs is checked on installing.
func (p platform) linuxBuild() string {
	majorText, _, _ := strings.Cut(p.release["VERSION_ID"], ".")
	major, _ := strconv.Atoi(majorText)
	id, intel := p.release["ID"], p.arch == "amd64"
	like := func(family string) bool {
		return id == family || slices.Contains(strings.Fields(p.release["ID_LIKE"]), family)
	}
	switch {
	case id == "alpine", id == "amzn" && major < 2023:
		return ""
	case id == "amzn":
		return "amazon2023"
	case id == "ubuntu" && major >= 24:
		return "ubuntu2404"
	case id == "ubuntu" && major < 22, id == "debian" && major == 11:
		return "ubuntu2004"
	case id == "debian" && intel:
		return "debian12"
	case like("suse") && major == 15 && intel:
		return "suse15"
	case (like("rhel") || like("fedora")) && major == 8:
		return "rhel8"
	case like("rhel") || like("fedora"):
		return "rhel93"
	default:
		return "ubuntu2204"
	}
}
