package forecast

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
)

// A renamed field would load as zero from an existing database, with no error.
func TestStoredFieldNamesDoNotChange(t *testing.T) {
	for want, value := range map[string]any{
		"version at boot boots insystem arrivals bursts endings peaks lastarrival burstsseen burstsize burstsizes " +
			"hourbursts hourseconds rhythms model pending recent sampledat outlook": State{},
		"name last gap before slots need":                recurrence{},
		"hazard waiters lessons largest":                 riseModel{},
		"latest squares average":                         regression{},
		"at features level need ending bursts peaks due": sample{},
		"at slots need":                                  arrival{},
		"keep launch chance horizon saves costs":         Outlook{},
	} {
		stored, err := bson.Marshal(value)
		require.NoError(t, err)
		fields, err := bson.Raw(stored).Elements()
		require.NoError(t, err)
		var names []string
		for _, field := range fields {
			names = append(names, field.Key())
		}
		assert.Equal(t, want, strings.Join(names, " "), "%T", value)
	}
}
