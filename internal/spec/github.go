package spec

import (
	"cmp"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

const (
	defaultGitHubAPI = "https://api.github.com"
	maxRunnerKinds   = 200
	// These two are GitHub's.
	maxRunnerLabels = 100
	maxRunnerLabel  = 256
)

var (
	githubOrg  = regexp.MustCompile(`^[A-Za-z0-9][\w-]*$`)
	githubRepo = regexp.MustCompile(`^[A-Za-z0-9][\w-]*/[\w.-]*[\w-][\w.-]*$`)
)

// DefaultRunnerCommand gives each runner its own copy, because a runner writes its credentials beside its program.
func DefaultRunnerCommand() model.Command {
	return model.Command{"/bin/sh", "-c", "cp -R /opt/actions-runner/. . && exec ./run.sh"}
}

// NoGitHub reports whether a section is the empty one, which removes the stored one.
func NoGitHub(g *model.GitHub) bool { return reflect.ValueOf(*g).IsZero() }

func githubFiles(g *model.GitHub) map[string]*string {
	return map[string]*string{"token_file": &g.TokenFile, "private_key_file": &g.PrivateKeyFile, "webhook_secret_file": &g.WebhookSecretFile}
}

// resolveFiles takes relative paths to be from the folder of the settings file.
func resolveFiles(g *model.GitHub, settingsFile string) error {
	folder, err := filepath.Abs(filepath.Dir(settingsFile))
	for _, path := range githubFiles(g) {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(folder, *path)
		}
	}
	return errors.WithStack(err)
}

func (c *Checker) github(g *model.GitHub) {
	if DropEmptyList(&g.Runners); NoGitHub(g) {
		return
	}
	switch {
	case (g.Org == "") == (g.Repo == ""):
		c.Addf("github", "needs either org or repo")
	case g.Org != "" && !githubOrg.MatchString(g.Org):
		c.Addf("github.org", "%s is not an organisation's name: write one such as acme, or use repo for one repository", Quote(g.Org))
	case g.Repo != "" && !githubRepo.MatchString(g.Repo):
		c.Addf("github.repo", "%s is not a repository's name: write owner/name", Quote(g.Repo))
	}
	g.APIURL = strings.TrimRight(cmp.Or(g.APIURL, defaultGitHubAPI), "/")
	c.Passes("github.api_url", checkGitHubURL(g.APIURL))
	switch asApp := g.AppID != 0 || g.PrivateKeyFile != "" || g.InstallationID != 0; {
	case asApp == (g.TokenFile != ""):
		c.Addf("github", "needs either token_file, or app_id and private_key_file")
	case asApp && (g.AppID <= 0 || g.PrivateKeyFile == "" || g.InstallationID < 0):
		c.Addf("github", "an App needs both its app_id, which is a number, and its private_key_file")
	}
	if g.WebhookSecretFile == "" {
		c.Addf("github", "needs webhook_secret_file, or anyone could start runners")
	}
	for setting, path := range githubFiles(g) {
		if *path != "" && !filepath.IsAbs(*path) {
			c.Addf("github."+setting, "must be a full path on the server")
		}
	}
	if g.RunnerGroupID = cmp.Or(g.RunnerGroupID, 1); g.RunnerGroupID < 0 {
		c.Addf("github.runner_group_id", "cannot be negative")
	}
	if c.AtMost("github.runners", len(g.Runners), maxRunnerKinds, "entries") {
		seen := map[string]string{}
		for i := range g.Runners {
			c.runner(ItemPath("github.runners", i), &g.Runners[i], seen)
		}
	}
}

func checkGitHubURL(text string) error {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Scheme != "https" && parsed.Scheme != "http":
		return errors.New("is not an address such as https://api.github.com, or https://HOST/api/v3 for Enterprise Server")
	case parsed.Hostname() == "github.com":
		return errors.Errorf("is the web site: leave it out, or write %s", defaultGitHubAPI)
	case parsed.Scheme == "http" && parsed.Hostname() != "localhost" && !net.ParseIP(parsed.Hostname()).IsLoopback():
		return errors.New("would send the token in clear: use https")
	}
	return nil
}

func (c *Checker) runner(at string, runner *model.GitHubRunner, seen map[string]string) {
	if len(runner.Labels) == 0 {
		c.Addf(at, "needs labels, such as [self-hosted, linux]")
	}
	var folded []string
	for i, label := range runner.Labels[:min(len(runner.Labels), maxRunnerLabels)] {
		path := ItemPath(at+".labels", i)
		switch {
		case !c.Passes(path, CheckLine(label, maxRunnerLabel)):
		case strings.TrimSpace(label) != label || label == "" || strings.Contains(label, ","):
			c.Addf(path, "%s is not a label: write each as an item of its own, such as [self-hosted, linux]", Quote(label))
		case slices.Contains(folded, strings.ToLower(label)):
			c.Addf(path, "%s is there twice, since case is ignored", Quote(label))
		}
		folded = append(folded, strings.ToLower(label))
	}
	c.AtMost(at+".labels", len(runner.Labels), maxRunnerLabels, "labels")
	slices.Sort(folded)
	if first, twice := seen[strings.Join(folded, ",")]; twice {
		c.Addf(at+".labels", "are the same as those of %s, which would get every job: keep one", first)
	}
	seen[strings.Join(folded, ",")] = at
	c.Passes(at+".pool", CheckName("pool", runner.Pool))
	if DropEmptyList((*[]string)(&runner.Command)); runner.Command != nil {
		c.Process(at, runner.Command, nil)
	}
	DropEmptyMap(&runner.Selector)
	c.Resources(at, &runner.Resources)
	c.Labels(at+".selector", runner.Selector)
	c.Pin(at, &runner.Pin, nil)
	c.Priority(at+".priority", runner.Priority)
}

// TaskName makes a name that is allowed out of any text.
func TaskName(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, ""), unicode.IsControl)
	return cmp.Or(truncate(strings.TrimSpace(strings.Join(words, " ")), maxTaskName), "job")
}

// ReadSecret reads a file that holds one secret, however an editor has saved it.
func ReadSecret(r io.Reader) (string, error) {
	text, err := readText(r)
	return strings.TrimSpace(text), err
}
