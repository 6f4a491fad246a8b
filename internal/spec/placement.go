package spec

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

const (
	maxZones        = 1024
	maxPlugins      = 16
	maxSectionBytes = 16 << 10
)

// pin checks the pin of the task or template at path. It writes none as empty, so that equal requests compare equal.
func (c *checker) pin(path string, pin *model.Pin, boot *model.Boot) {
	if *pin == "" || !checkChoice(c, path+".pin", "pin", pin, model.PinNone, model.PinCores, model.PinZone, model.PinExclusive) {
		return
	}
	if *pin == model.PinNone {
		*pin = ""
	} else if boot != nil {
		c.addf(path+".pin", "a machine that boots from the network takes no pins, as it runs one task at a time: remove pin or boot")
	}
}

func (c *checker) zones(path string, size *model.Size) {
	checkRange(c, path, size.Zones, 0, maxZones)
	if size.Zones > 1 && size.Zones <= maxZones && size.CPUs > 0 && model.CPU(size.Zones)*model.Core > size.CPUs {
		c.addf(path, "%s CPUs do not make %d zones: give the size at most one zone for each CPU", size.CPUs, size.Zones)
	}
}

func (c *checker) placement(path string, pool *model.Pool) {
	checkChoice(c, path+".placement", "placement", &pool.Placement, model.PlacePack, model.PlaceSpread, model.PlaceBalanced)
	dropEmptyList(&pool.Plugins)
	if !c.atMost(path+".plugins", len(pool.Plugins), maxPlugins, "plug-ins") {
		return
	}
	for i, name := range pool.Plugins {
		if at := itemPath(path+".plugins", i); c.passes(at, checkPluginName(name)) && slices.Contains(pool.Plugins[:i], name) {
			c.addf(at, "plug-in %s is listed twice: remove one", quote(name))
		}
	}
}

func checkPluginName(name string) error {
	if lower := strings.ToLower(name); lower == "cpu" || lower == "memory" {
		return errors.Errorf("plug-in %s is built in, and always follows the task's cpus and memory: remove it", quote(name))
	}
	return CheckName("plug-in", name)
}

// sections also writes each as it will be sent, so that a client and a server measure the same size.
func (c *checker) sections(path string, sections *model.Params) {
	dropEmptyMap(sections)
	if !c.atMost(path, len(*sections), maxPlugins, "plug-ins") {
		return
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(*sections)) {
		at := keyPath(path, name)
		c.passes(at, checkPluginName(name))
		compact, err := json.Marshal((*sections)[name])
		if err != nil || !utf8.Valid(compact) {
			c.addf(at, `is not JSON in UTF-8: write a value such as {"key": "text"}`)
			continue
		}
		if string(compact) == "null" {
			compact = []byte("{}")
		}
		(*sections)[name], size = compact, size+len(compact)
	}
	c.atMost(path, size, maxSectionBytes, "bytes as JSON")
}
