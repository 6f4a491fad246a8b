package spec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

func readLocalPool(fields string) (*model.Config, error) {
	config, _, err := spec.ReadConfig("f", strings.NewReader("pools: [{name: p, provider: local, "+fields+"}]"))
	return config, err
}

func TestSchedulesGetTheirUsualSpelling(t *testing.T) {
	config, err := readLocalPool(`time_zone: Europe/Berlin, min_schedule: [{days: [Monday, FRI], from: 8:00, to: "24:00", min_hosts: 2}]`)
	require.NoError(t, err)
	assert.Equal(t, []model.MinWindow{{Days: []string{"mon", "fri"}, From: "08:00", To: "00:00", MinHosts: 2}}, config.Pools[0].MinSchedule)
	assert.Equal(t, model.PolicyForecast, config.Pools[0].Policy)
}

func TestWrongForecastSettings(t *testing.T) {
	for fields, want := range map[string]string{
		"wait_price: -1":          ".wait_price",
		"time_zone: Mars/Olympus": "is not a time zone",
		"min_schedule: [{from: 8am, to: '09:00', min_hosts: 1}]":                      "is not a time of day",
		"min_schedule: [{days: [mon-fri], from: '08:00', to: '09:00', min_hosts: 1}]": "is not a day",
		"min_schedule: [{from: '08:00', to: '09:00', min_hosts: 11}]":                 ".min_hosts",
	} {
		_, err := readLocalPool(fields)
		assert.ErrorContains(t, err, want, fields)
	}
}
