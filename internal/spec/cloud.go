package spec

import (
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/model"
)

const (
	// ec2Account keeps tasks from the agent's credential, and from the instance's.
	ec2Account = "muster-task"

	maxLocations      = 100
	maxCloudName      = 255
	maxPluginSettings = 64 << 10
	// EC2 allows 50 tags on a resource, and some are Muster's.
	maxTags     = 40
	maxTagKey   = 128
	maxTagValue = 256
)

var pluginFilePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// providerSections lists the sections that belong to other providers than the pool's.
func providerSections(pool *model.Pool) []poolSetting {
	section := func(provider model.Provider, present bool) poolSetting {
		return poolSetting{string(provider), present && pool.Provider != provider, "remove it, or set provider to " + string(provider)}
	}
	return []poolSetting{
		section(model.ProviderLocal, pool.Local != nil),
		section(model.ProviderEC2, pool.EC2 != nil),
		section(model.ProviderExec, pool.Exec != nil),
	}
}

// cloudPool checks what concerns a launched pool's provider, and the limits on its launches.
func (c *checker) cloudPool(path string, pool *model.Pool) {
	c.refuseSettings(path, pool, providerSections(pool))
	if pool.Provider == model.ProviderEC2 {
		setDefault(&pool.RunAs, ec2Account)
		c.ec2(path+".ec2", pool.EC2)
	}
	if pool.Provider == model.ProviderExec {
		c.exec(path+".exec", pool.Exec)
	}
	if len(pool.Sizes) == 0 {
		c.addf(path+".sizes", "an %s pool needs at least one size: list the machine types that it may launch", pool.Provider)
	}
	c.sizeShares(path+".shares", pool)
	c.spendLimit(path+".max_hourly_spend", pool)
	c.launchLimits(path, pool)
}

func (c *checker) ec2(path string, settings *model.EC2Settings) {
	if settings == nil || settings.Image == "" && settings.LaunchTemplate == "" {
		c.addf(path, "there is nothing to boot: give ec2.image or ec2.launch_template")
	}
	if settings == nil {
		return
	}
	c.cloudName(path+".region", settings.Region)
	c.cloudName(path+".image", settings.Image)
	c.cloudName(path+".launch_template", settings.LaunchTemplate)
	c.cloudName(path+".instance_profile", settings.InstanceProfile)
	c.cloudNames(path+".subnets", "subnets", &settings.Subnets)
	c.cloudNames(path+".security_groups", "security groups", &settings.SecurityGroups)
	c.endpoint(path+".endpoint", settings.Endpoint)
	dropEmptyMap(&settings.Tags)
	c.tags(path+".tags", settings.Tags)
}

// endpoint never quotes the address, which may hold a password.
func (c *checker) endpoint(path, address string) {
	switch parsed, err := url.Parse(address); {
	case address == "":
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		c.addf(path, "is not a URL: write one such as https://ec2.eu-west-1.amazonaws.com")
	case parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "":
		c.addf(path, "has a user, a query or a fragment: remove it, as credentials come from the server's environment")
	}
}

func (c *checker) tags(path string, tags map[string]string) {
	if !c.atMost(path, len(tags), maxTags, "tags") {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		switch at, lower := keyPath(path, key), strings.ToLower(key); {
		case key == "" || !isLine(key, maxTagKey):
			c.addf(at, "a tag's name must be one line of 1 to %d characters", maxTagKey)
		case strings.HasPrefix(lower, "aws:") || strings.HasPrefix(lower, "muster:"):
			c.addf(at, "tags that begin with aws: or muster: are reserved: choose another name")
		case !isLine(tags[key], maxTagValue):
			c.addf(at, "a tag's value must be one line of at most %d characters", maxTagValue)
		}
	}
}

func (c *checker) exec(path string, settings *model.ExecSettings) {
	if settings == nil || settings.Plugin == "" {
		c.addf(path, "there is no plug-in to launch hosts with: give exec.plugin, the name of a file in the plug-in folder")
		return
	}
	if !pluginFilePattern.MatchString(settings.Plugin) {
		c.addf(path+".plugin", "%s is not a plain file name: put the program in the plug-in folder, and give its name alone", quote(settings.Plugin))
	}
	c.cloudName(path+".image", settings.Image)
	c.cloudNames(path+".zones", "zones", &settings.Zones)
	dropEmptyList(&settings.Settings)
	if c.atMost(path+".settings", len(settings.Settings), maxPluginSettings, "bytes") && settings.Settings != nil && !json.Valid(settings.Settings) {
		c.addf(path+".settings", "is not valid JSON")
	}
}

// cloudName checks only the outline of a name that a provider will judge.
func (c *checker) cloudName(path, name string) {
	if !isLine(name, maxCloudName) || name != strings.TrimSpace(name) {
		c.addf(path, "%s is not allowed: write one line of at most %d characters, with no space at either end", quote(name), maxCloudName)
	}
}

func (c *checker) cloudNames(path, things string, names *[]string) {
	dropEmptyList(names)
	if !c.atMost(path, len(*names), maxLocations, things) {
		return
	}
	for i, name := range *names {
		switch at := itemPath(path, i); {
		case name == "":
			c.addf(at, "is empty: name one, or remove it")
		case slices.Index(*names, name) < i:
			c.addf(at, "%s is listed twice: remove one", quote(name))
		default:
			c.cloudName(at, name)
		}
	}
}

func isLine(text string, limit int) bool {
	return utf8.ValidString(text) && utf8.RuneCountInString(text) <= limit && !strings.ContainsFunc(text, unicode.IsControl)
}
