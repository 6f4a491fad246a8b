package cli

import (
	"encoding"
	"strings"

	"github.com/musterfleet/muster/model"
)

// quantityFlag reads a flag's value as a file's is read, so that both take the same units.
type quantityFlag struct{ value encoding.TextUnmarshaler }

func (f quantityFlag) Set(text string) error { return f.value.UnmarshalText([]byte(text)) }
func (quantityFlag) String() string          { return "" }
func (quantityFlag) Type() string            { return "quantity" }

// parseLabelFlag returns nil for a flag that was not given, and no labels for one that was given empty.
func parseLabelFlag(flag string, pairs []string) (model.Labels, error) {
	var labels model.Labels
	if pairs != nil {
		labels = model.Labels{}
	}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return nil, badInputf("%s %q is not a label: write KEY=VALUE", flag, pair)
		}
		labels[key] = value
	}
	return labels, nil
}
