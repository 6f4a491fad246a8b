package github

import (
	"cmp"
	"net"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

const defaultAPI = "https://api.github.com"

var (
	orgPattern  = regexp.MustCompile(`^[A-Za-z0-9][\w-]*$`)
	repoPattern = regexp.MustCompile(`^[A-Za-z0-9][\w-]*/[\w.-]*[\w-][\w.-]*$`)
)

func files(g *model.GitHub) map[string]*string {
	return map[string]*string{"token_file": &g.TokenFile, "private_key_file": &g.PrivateKeyFile, "webhook_secret_file": &g.WebhookSecretFile}
}

func check(c *spec.Checker, at string, g *model.GitHub, folder string) {
	if spec.DropEmptyList(&g.Runners); reflect.ValueOf(*g).IsZero() {
		return
	}
	switch {
	case (g.Org == "") == (g.Repo == ""):
		c.Addf(at, "needs either org or repo")
	case g.Org != "" && !orgPattern.MatchString(g.Org):
		c.Addf(at+".org", "%s is not an organisation's name: write one such as acme, or use repo for one repository", spec.Quote(g.Org))
	case g.Repo != "" && !repoPattern.MatchString(g.Repo):
		c.Addf(at+".repo", "%s is not a repository's name: write owner/name", spec.Quote(g.Repo))
	}
	g.APIURL = strings.TrimRight(cmp.Or(g.APIURL, defaultAPI), "/")
	c.Passes(at+".api_url", checkURL(g.APIURL))
	switch asApp := g.AppID != 0 || g.PrivateKeyFile != "" || g.InstallationID != 0; {
	case asApp == (g.TokenFile != ""):
		c.Addf(at, "needs either token_file, or app_id and private_key_file")
	case asApp && (g.AppID <= 0 || g.PrivateKeyFile == "" || g.InstallationID < 0):
		c.Addf(at, "an App needs both its app_id, which is a number, and its private_key_file")
	}
	if g.WebhookSecretFile == "" {
		c.Addf(at, "needs webhook_secret_file, or anyone could start runners")
	}
	for setting, path := range files(g) {
		switch {
		case *path == "" || filepath.IsAbs(*path):
		case folder != "":
			*path = filepath.Join(folder, *path)
		default:
			c.Addf(at+"."+setting, "must be a full path on the server")
		}
	}
	if g.RunnerGroupID = cmp.Or(g.RunnerGroupID, 1); g.RunnerGroupID < 0 {
		c.Addf(at+".runner_group_id", "cannot be negative")
	}
	c.Runners(at+".runners", g.Runners)
}

func checkURL(text string) error {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Scheme != "https" && parsed.Scheme != "http":
		return errors.New("is not an address such as https://api.github.com, or https://HOST/api/v3 for Enterprise Server")
	case parsed.Hostname() == "github.com":
		return errors.Errorf("is the web site: leave it out, or write %s", defaultAPI)
	case parsed.Scheme == "http" && parsed.Hostname() != "localhost" && !net.ParseIP(parsed.Hostname()).IsLoopback():
		return errors.New("would send the token in clear: use https")
	}
	return nil
}
