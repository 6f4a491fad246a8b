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

// Pin checks the pin of the task or template at path. It writes none as empty, so that equal requests compare equal.
func (c *Checker) Pin(path string, pin *model.Pin, boot *model.Boot) {
	if *pin == "" || !CheckChoice(c, path+".pin", "pin", pin, model.PinNone, model.PinCores, model.PinZone, model.PinExclusive) {
		return
	}
	if *pin == model.PinNone {
		*pin = ""
	} else if boot != nil {
		c.Addf(path+".pin", "a machine that boots from the network takes no pins, as it runs one task at a time: remove pin or boot")
	}
}

func (c *Checker) zones(path string, size *model.Size) {
	CheckRange(c, path, size.Zones, 0, maxZones)
	if size.Zones > 1 && size.Zones <= maxZones && size.CPUs > 0 && model.CPU(size.Zones)*model.Core > size.CPUs {
		c.Addf(path, "%s CPUs do not make %d zones: give the size at most one zone for each CPU", size.CPUs, size.Zones)
	}
}

func (c *Checker) placement(path string, pool *model.Pool) {
	CheckChoice(c, path+".placement", "placement", &pool.Placement, model.PlacePack, model.PlaceSpread, model.PlaceBalanced)
	DropEmptyList(&pool.Plugins)
	if !c.AtMost(path+".plugins", len(pool.Plugins), maxPlugins, "plug-ins") {
		return
	}
	for i, name := range pool.Plugins {
		if at := ItemPath(path+".plugins", i); c.Passes(at, checkPluginName(name)) && slices.Contains(pool.Plugins[:i], name) {
			c.Addf(at, "plug-in %s is listed twice: remove one", Quote(name))
		}
	}
}

func checkPluginName(name string) error {
	if lower := strings.ToLower(name); lower == "cpu" || lower == "memory" {
		return errors.Errorf("plug-in %s is built in, and always follows the task's cpus and memory: remove it", Quote(name))
	}
	return CheckName("plug-in", name)
}

// sections also writes each as it will be sent, so that a client and a server measure the same size.
func (c *Checker) sections(path string, sections *model.Params) {
	DropEmptyMap(sections)
	if !c.AtMost(path, len(*sections), maxPlugins, "plug-ins") {
		return
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(*sections)) {
		at := KeyPath(path, name)
		c.Passes(at, checkPluginName(name))
		compact, err := json.Marshal((*sections)[name])
		if err != nil || !utf8.Valid(compact) {
			c.Addf(at, `is not JSON in UTF-8: write a value such as {"key": "text"}`)
			continue
		}
		if string(compact) == "null" {
			compact = []byte("{}")
		}
		(*sections)[name], size = compact, size+len(compact)
	}
	c.AtMost(path, size, maxSectionBytes, "bytes as JSON")
}
