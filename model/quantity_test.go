package model_test

import (
	"encoding"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/model"
)

const day = 24 * time.Hour

type textual[T any] interface {
	*T
	encoding.TextUnmarshaler
}

func assertReads[T any, P textual[T]](t *testing.T, accepted map[string]T, refused map[string]string) {
	t.Helper()
	for text, want := range accepted {
		var got T
		require.NoError(t, P(&got).UnmarshalText([]byte(text)), text)
		assert.Equal(t, want, got, text)
	}
	for text, message := range refused {
		var got T
		require.ErrorContains(t, P(&got).UnmarshalText([]byte(text)), message, text)
		assert.Zero(t, got, text)
	}
}

func TestCPUText(t *testing.T) {
	const invalid = "not a number of CPUs"
	assertReads(t,
		map[string]model.CPU{"0": 0, "2": 2000, " 0.5 ": 500, "0.001": 1, "1.005": 1005, "1e1": 10_000},
		map[string]string{
			"": invalid, "-1": invalid, "NaN": invalid, "Inf": invalid, "1e30": invalid, "0,5": invalid, "500m": invalid,
			"1.0005": "three decimals", "0.0000000001": "three decimals",
		})
}

func TestBytesText(t *testing.T) {
	const invalid = "not an amount of memory"
	assertReads(t,
		map[string]model.Bytes{
			"0": 0, "7B": 7, "256MiB": 256 * model.MiB, "1.5 gib": 1536 * model.MiB, "2Gi": 2 * model.GiB, "1GB": 1e9,
		},
		map[string]string{
			"": invalid, "-1GiB": invalid, "1,5GiB": invalid, "1 5GiB": invalid, "2000TiB": invalid, "lots": invalid,
			"512": "write 512MiB or 512GiB", "0.5": "has no unit",
		})
}

func TestDurationText(t *testing.T) {
	const invalid = "not a duration"
	assertReads(t,
		map[string]model.Duration{
			"0": 0, "90s": model.Duration(90 * time.Second), "1h 30m": model.Duration(90 * time.Minute),
			"5 S": model.Duration(5 * time.Second), "7d": model.Duration(7 * day), "1d12h": model.Duration(36 * time.Hour),
		},
		map[string]string{
			"": invalid, "30": invalid, "-1s": invalid, "d": invalid, "1d-1h": invalid, "1d5": invalid, "1 5m": invalid,
			"36501d": invalid, "36500d1s": invalid, "3M": "minutes or months",
		})
}

func TestQuantitiesAreWrittenBriefly(t *testing.T) {
	assert.Equal(t, "1.5", model.CPU(1500).String())
	for want, amount := range map[string]model.Bytes{"0B": 0, "1025B": 1025, "1536MiB": 1536 * model.MiB, "1024TiB": 1024 * model.TiB} {
		assert.Equal(t, want, amount.String())
	}
	for want, d := range map[string]time.Duration{
		"0s": 0, "10s": 10 * time.Second, "10m": 10 * time.Minute, "1h": time.Hour, "1h10m": 70 * time.Minute, "1h0m1s": time.Hour + time.Second,
	} {
		assert.Equal(t, want, model.Duration(d).String())
	}
}

type quantities struct {
	CPU      model.CPU
	Bytes    model.Bytes
	Duration model.Duration
}

func TestQuantitiesSurviveJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := quantities{
			CPU:      model.CPU(rapid.Int64Range(0, 1000<<20).Draw(t, "cpu")),
			Bytes:    model.Bytes(rapid.Int64Range(0, int64(1024*model.TiB)).Draw(t, "bytes")),
			Duration: model.Duration(rapid.Int64Range(0, int64(36500*day)).Draw(t, "duration")),
		}
		data, err := json.Marshal(want)
		require.NoError(t, err)
		var got quantities
		require.NoError(t, json.Unmarshal(data, &got))
		require.Equal(t, want, got)
	})
}

func TestQuantitiesInJSON(t *testing.T) {
	got := quantities{Bytes: model.KiB}
	require.NoError(t, json.Unmarshal([]byte(`{"CPU": "2", "Bytes": null, "Duration": 0}`), &got))
	assert.Equal(t, quantities{CPU: 2 * model.Core, Bytes: model.KiB}, got)
	require.ErrorContains(t, json.Unmarshal([]byte(`{"Bytes": 512}`), &got), "has no unit")
	require.ErrorContains(t, json.Unmarshal([]byte(`{"Duration": 30}`), &got), "not a duration")
}
