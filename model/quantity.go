package model

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/pkg/errors"
)

// CPU is an amount of processor in thousandths of a hardware thread, so that sums are exact. It is written as a
// decimal number of CPUs, such as 1.5.
type CPU int64

// Core is one whole CPU.
const Core CPU = 1000

const maxCPUs = 1 << 20

func (c CPU) String() string { return strconv.FormatFloat(float64(c)/float64(Core), 'f', -1, 64) }

// MarshalJSON writes a number of CPUs.
func (c CPU) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalJSON reads a number, bare or quoted.
func (c *CPU) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, c.UnmarshalText) }

// UnmarshalText reads a number of CPUs with at most three decimals.
func (c *CPU) UnmarshalText(text []byte) error {
	cpus, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	if err != nil || math.IsNaN(cpus) || cpus < 0 || cpus > maxCPUs {
		return errors.Errorf("%.40q is not a number of CPUs: write one such as 2 or 0.5", text)
	}
	milli := cpus * float64(Core)
	if math.Abs(milli-math.Round(milli)) > 1e-6 || 0 < milli && milli < 0.5 {
		return errors.Errorf("%.40q CPUs has more than three decimals", text)
	}
	*c = CPU(math.Round(milli))
	return nil
}

// Bytes is an amount of memory or output. It is written with a unit, such as "256MiB".
type Bytes int64

// Binary units.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const maxBytes = 1024 * TiB

// String uses the largest unit that loses nothing.
func (b Bytes) String() string {
	unit, units := 0, []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for b != 0 && b%KiB == 0 && unit < len(units)-1 {
		b /= KiB
		unit++
	}
	return strconv.FormatInt(int64(b), 10) + units[unit]
}

// MarshalText writes the amount with its unit.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalJSON reads an amount with its unit.
func (b *Bytes) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, b.UnmarshalText) }

// UnmarshalText needs a unit, because people mean MiB by a bare number about as often as bytes.
func (b *Bytes) UnmarshalText(text []byte) error {
	amount := strings.TrimSpace(string(text))
	n, err := humanize.ParseBytes(amount)
	switch {
	case err != nil || n > uint64(maxBytes) || strings.Contains(amount, ","):
		return errors.Errorf("%.40q is not an amount of memory: write one such as 512MiB or 1.5GiB", text)
	case strings.Trim(amount, "0.") != "" && strings.Trim(amount, "0123456789.") == "":
		return errors.Errorf("%.40q has no unit: write %.40sMiB or %.40sGiB", text, amount, amount)
	}
	*b = Bytes(n)
	return nil
}

// Duration is written as Go writes one ("90s", "1h30m"); a leading count of days ("7d") is read too.
type Duration time.Duration

const maxDays = 36500

// splitNumber matches "1 5m", which must not be read as 15m.
var splitNumber = regexp.MustCompile(`[\d.][\s\pZ]+[\d.]`)

// Std converts to the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string {
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText writes the duration with its units.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON reads a duration with its units.
func (d *Duration) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, d.UnmarshalText) }

// UnmarshalText reads a duration that is not negative.
func (d *Duration) UnmarshalText(text []byte) error {
	invalid := func() error {
		return errors.Errorf("%.40q is not a duration: write one with a unit, such as 30s, 10m, 2h or 7d", text)
	}
	if splitNumber.Match(text) {
		return invalid()
	}
	if bytes.HasSuffix(bytes.TrimSpace(text), []byte("M")) {
		return errors.Errorf("%.40q could mean minutes or months: write m for minutes, or a number of days such as 30d", text)
	}
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	var days uint64
	if before, after, found := strings.Cut(rest, "d"); found {
		var err error
		if days, err = strconv.ParseUint(before, 10, 32); err != nil || days > maxDays {
			return invalid()
		}
		rest = "0s" + after
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil || parsed < 0 || parsed > time.Duration(maxDays-days)*24*time.Hour {
		return invalid()
	}
	*d = Duration(parsed + time.Duration(days)*24*time.Hour)
	return nil
}

func unmarshalScalar(data []byte, parse func([]byte) error) error {
	if string(data) == "null" {
		return nil
	}
	if !bytes.HasPrefix(data, []byte(`"`)) {
		return parse(data)
	}
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return errors.WithStack(err)
	}
	return parse([]byte(text))
}
