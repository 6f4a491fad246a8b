package sim

import (
	"fmt"

	"github.com/musterfleet/muster/model"
)

// Setting is the part of a pool's settings that comparisons vary.
type Setting struct {
	Policy         model.Policy   `json:"policy"`
	WaitPrice      float64        `json:"wait_price"`
	IdleTimeout    model.Duration `json:"idle_timeout"`
	Spare          int            `json:"spare"`
	TargetTime     model.Duration `json:"target_time"`
	FutureFraction float64        `json:"future_fraction"`
	RoundUp        bool           `json:"round_up"`
	Feedback       bool           `json:"feedback"`
}

// SettingOf returns the pool's own setting.
func SettingOf(pool *model.Pool) Setting {
	u := pool.Utilization
	return Setting{
		Policy: pool.Policy, WaitPrice: pool.WaitPrice, IdleTimeout: pool.IdleTimeout, Spare: pool.Spare,
		TargetTime: u.TargetTime, FutureFraction: u.FutureFraction, RoundUp: u.RoundUp, Feedback: u.Feedback,
	}
}

// With returns the same fleet under another setting.
func (s Setup) With(setting Setting) Setup {
	s.Pool.Policy, s.Pool.WaitPrice, s.Pool.IdleTimeout, s.Pool.Spare = setting.Policy, setting.WaitPrice, setting.IdleTimeout, setting.Spare
	s.Pool.Utilization = model.Utilization{
		TargetTime: setting.TargetTime, FutureFraction: setting.FutureFraction, RoundUp: setting.RoundUp, Feedback: setting.Feedback,
	}
	return s
}

// String names the policy and the settings that it goes by.
func (s Setting) String() string {
	switch s.Policy {
	case model.PolicyForecast:
		return fmt.Sprintf("forecast, wait price %g", s.WaitPrice)
	case model.PolicyUtilization:
		return fmt.Sprintf("utilization, idle %s, target %s, future %g", s.IdleTimeout, s.TargetTime, s.FutureFraction)
	default:
		return fmt.Sprintf("%s, idle %s, spare %d", s.Policy, s.IdleTimeout, s.Spare)
	}
}
