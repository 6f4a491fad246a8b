package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

const (
	maxName       = 63
	maxUser       = 128
	maxLabels     = 32
	maxLabelValue = 128
	anyLabelValue = "*"
)

var (
	namePattern       = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	userPattern       = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._+@-]*(/[A-Za-z0-9._-]+)?$`)
	labelKeyPattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	labelValuePattern = regexp.MustCompile(`^[A-Za-z0-9._:/+@-]*$`)
)

// CheckName accepts a name that is safe in a URL, a file path, a cloud tag and an id. kind says what is named,
// such as "pool".
func CheckName(kind, name string) error {
	switch {
	case name == "":
		return errors.Errorf("the %s needs a name", kind)
	case len(name) > maxName:
		return errors.Errorf("%s name %s is too long: use at most %d characters", kind, quote(name), maxName)
	case !namePattern.MatchString(name) || strings.Contains(name, ".."):
		return errors.Errorf("%s name %s is not allowed: start with a letter or digit, "+
			"and use only letters, digits, hyphens, underscores and single dots", kind, quote(name))
	}
	return nil
}

// CheckUser accepts a plain name, an e-mail address or org/repo.
func CheckUser(name string) error {
	switch {
	case name == "":
		return errors.New("the user needs a name")
	case len(name) > maxUser:
		return errors.Errorf("user name %s is too long: use at most %d characters", quote(name), maxUser)
	case !userPattern.MatchString(name) || strings.Contains(name, "..") || strings.HasSuffix(name, "/."):
		return errors.Errorf("user name %s is not allowed: write one such as ada, ada@example.com or org/repo", quote(name))
	}
	return nil
}

// CheckLabels checks a host's labels or a task's selector. The error is Problems, with paths under "labels".
func CheckLabels(labels model.Labels) error {
	var c checker
	c.labels("labels", labels, checkLabel)
	return c.err()
}

func (c *checker) labels(path string, labels model.Labels, check func(key, value string) error) {
	if !c.atMost(path, len(labels), maxLabels, "labels") {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		c.passes(keyPath(path, key), check(key, labels[key]))
	}
}

func checkLabel(key, value string) error {
	if err := checkKey("label", key); err != nil {
		return err
	}
	if len(value) > maxLabelValue || !labelValuePattern.MatchString(value) {
		return errors.Errorf("label value %s is not allowed: use at most %d letters, digits and . _ : / + @ -",
			quote(value), maxLabelValue)
	}
	return nil
}

// checkKey refuses dots, because labels and device kinds become field names in the database.
func checkKey(kind, key string) error {
	if len(key) > maxName || !labelKeyPattern.MatchString(key) {
		return errors.Errorf("%s name %s is not allowed: start with a letter or digit, "+
			"and use at most %d letters, digits, hyphens and underscores", kind, quote(key), maxName)
	}
	return nil
}
