package spec

import (
	"encoding"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/pkg/errors"
)

const maxScalar = 100

var commaInNumber = regexp.MustCompile(`^[-+]?[\d.]+,\d`)

// setScalar reads text as whatever the target is. Only strings keep the space around them.
func setScalar(target reflect.Value, text string) error {
	custom, hasOwnSyntax := target.Addr().Interface().(encoding.TextUnmarshaler)
	if target.Kind() == reflect.String && !hasOwnSyntax {
		target.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	switch {
	case len(text) > maxScalar:
		return errors.Errorf("%s is too long for this setting", Quote(text))
	case commaInNumber.MatchString(text):
		return errors.Errorf("%s has a comma: write a decimal point in place of a decimal comma, and no thousands separator", Quote(text))
	case hasOwnSyntax:
		return errors.WithStack(custom.UnmarshalText([]byte(text)))
	case target.Kind() == reflect.Bool:
		return setBool(target, text)
	case target.CanInt():
		return setInt(target, text)
	case target.CanFloat():
		return setFloat(target, text)
	}
	return errors.Errorf("a value of type %s cannot be set from a file", target.Type())
}

func setBool(target reflect.Value, text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		target.SetBool(true)
	case "false", "no", "off":
		target.SetBool(false)
	default:
		return errors.Errorf("%s is neither true nor false", Quote(text))
	}
	return nil
}

// setInt takes 4.0, as programs write it, but not 1.000, which in much of the world is a thousand.
func setInt(target reflect.Value, text string) error {
	n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, target.Type().Bits())
	if errors.Is(err, strconv.ErrRange) {
		return errors.Errorf("%s is out of range", Quote(text))
	}
	if err != nil {
		return errors.Errorf("%s is not a whole number: write digits only, such as 20", Quote(text))
	}
	target.SetInt(n)
	return nil
}

func setFloat(target reflect.Value, text string) error {
	n, err := strconv.ParseFloat(text, target.Type().Bits())
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return errors.Errorf("%s is not a number: write one such as 0.25", Quote(text))
	}
	target.SetFloat(n)
	return nil
}
