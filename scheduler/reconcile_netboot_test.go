package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func TestNetworkBootDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		setUp  func(*audit, *record.Host)
		failed bool
	}{
		"it keeps asking":        {func(*audit, *record.Host) {}, true},
		"handed out lately":      {func(a *audit, h *record.Host) { h.LaunchedAt = a.Ago(time.Second) }, false},
		"the service was down":   {func(a *audit, _ *record.Host) { a.ServiceUpSince = a.Ago(time.Second) }, false},
		"paused":                 {func(a *audit, _ *record.Host) { a.Paused = true }, false},
		"rebooting after a task": {func(_ *audit, h *record.Host) { h.BootID = "" }, false},
		"never came back":        {func(_ *audit, h *record.Host) { h.BootID, h.LastSeen = "", h.LaunchedAt }, true},
	} {
		a := newAudit()
		h := a.add(model.HostBooting, 2*time.Hour)
		h.Physical, h.MAC, h.BootID, h.LaunchedAt, h.LastSeen = true, "52:54:00:00:00:01", "t-1.1", a.Ago(time.Hour), a.Now
		c.setUp(a, h)
		assert.Equal(t, c.failed, len(scheduler.Reconcile(a.ReconcileInput).FailedBoot) == 1, name)
	}
}
