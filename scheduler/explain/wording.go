package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/model"
)

// maxNamed bounds the users and sizes that one answer lists.
const maxNamed = 5

func because(format string, args ...any) model.Reason {
	return model.Reason{Text: fmt.Sprintf(format, args...)}
}

// advise adds advice on how to change the outcome. setting names the setting to change, and is empty if the advice is
// to run a command.
func advise(r model.Reason, setting, format string, args ...any) model.Reason {
	r.Setting, r.Advice = setting, fmt.Sprintf(format, args...)
	return r
}

// sentences drops empty and repeated reasons, and gives the rest a capital and a full stop. No reason may begin with a
// name, since its case would change.
func sentences(reasons ...model.Reason) []model.Reason {
	finish := func(text string) string {
		if text == "" {
			return ""
		}
		return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
	}
	// A reason is a repeat if an earlier one ends with its text.
	var said []string
	reasons = slices.DeleteFunc(reasons, func(r model.Reason) bool {
		repeated := slices.ContainsFunc(said, func(earlier string) bool { return strings.HasSuffix(earlier, r.Text) })
		said = append(said, r.Text)
		return r.Text == "" || repeated
	})
	for i, r := range reasons {
		reasons[i].Text, reasons[i].Advice = finish(r.Text), finish(r.Advice)
	}
	return reasons
}
