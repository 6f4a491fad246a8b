package spec

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/model"
)

const (
	maxName       = 63
	maxUser       = 128
	maxLabels     = 32
	maxLabelValue = 128
	anyLabelValue = "*"

	maxExternalName  = 255
	maxExternalNames = 100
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
		return errors.Errorf("%s name %s is too long: use at most %d characters", kind, Quote(name), maxName)
	case !namePattern.MatchString(name) || strings.Contains(name, ".."):
		return errors.Errorf("%s name %s is not allowed: start with a letter or digit, "+
			"and use only letters, digits, hyphens, underscores and single dots", kind, Quote(name))
	}
	return nil
}

// CheckUser accepts a plain name, an e-mail address or org/repo.
func CheckUser(name string) error {
	switch {
	case name == "":
		return errors.New("the user needs a name")
	case len(name) > maxUser:
		return errors.Errorf("user name %s is too long: use at most %d characters", Quote(name), maxUser)
	case !userPattern.MatchString(name) || strings.Contains(name, "..") || strings.HasSuffix(name, "/."):
		return errors.Errorf("user name %s is not allowed: write one such as ada, ada@example.com or org/repo", Quote(name))
	}
	return nil
}

// CheckLabels checks a host's labels or a task's selector. The error is Problems, with paths under "labels".
func CheckLabels(labels model.Labels) error {
	var c Checker
	c.Labels("labels", labels)
	return c.Err()
}

// Labels checks labels or a selector.
func (c *Checker) Labels(path string, labels model.Labels) { c.labelsWith(path, labels, checkLabel) }

func (c *Checker) labelsWith(path string, labels model.Labels, check func(key, value string) error) {
	if !c.AtMost(path, len(labels), maxLabels, "labels") {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		c.Passes(KeyPath(path, key), check(key, labels[key]))
	}
}

func checkLabel(key, value string) error {
	if err := checkKey("label", key); err != nil {
		return err
	}
	if len(value) > maxLabelValue || !labelValuePattern.MatchString(value) {
		return errors.Errorf("label value %s is not allowed: use at most %d letters, digits and . _ : / + @ -",
			Quote(value), maxLabelValue)
	}
	return nil
}

// checkKey refuses dots, because labels and device kinds become field names in the database.
func checkKey(kind, key string) error {
	if len(key) > maxName || !labelKeyPattern.MatchString(key) {
		return errors.Errorf("%s name %s is not allowed: start with a letter or digit, "+
			"and use at most %d letters, digits, hyphens and underscores", kind, Quote(key), maxName)
	}
	return nil
}

// ExternalName checks only the length and characters of a name whose meaning is up to another system.
func (c *Checker) ExternalName(path, name string) {
	if !IsLine(name, maxExternalName) || name != strings.TrimSpace(name) {
		c.Addf(path, "%s is not allowed: write one line of at most %d characters, with no space at either end", Quote(name), maxExternalName)
	}
}

// ExternalNames checks a list of such names, of which none may be empty or repeated.
func (c *Checker) ExternalNames(path, things string, names *[]string) {
	DropEmptyList(names)
	if !c.AtMost(path, len(*names), maxExternalNames, things) {
		return
	}
	for i, name := range *names {
		switch at := ItemPath(path, i); {
		case name == "":
			c.Addf(at, "is empty: name one, or remove it")
		case slices.Index(*names, name) < i:
			c.Addf(at, "%s is listed twice: remove one", Quote(name))
		default:
			c.ExternalName(at, name)
		}
	}
}

// IsLine reports whether text is one line of at most limit characters.
func IsLine(text string, limit int) bool {
	return utf8.ValidString(text) && utf8.RuneCountInString(text) <= limit && !strings.ContainsFunc(text, unicode.IsControl)
}

// TaskName makes a name that is allowed out of any text.
func TaskName(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, ""), unicode.IsControl)
	return cmp.Or(truncate(strings.TrimSpace(strings.Join(words, " ")), maxTaskName), "job")
}
