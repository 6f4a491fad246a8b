package record

import (
	"slices"
	"time"

	"github.com/musterfleet/muster/model"
)

// Host is one machine. model.Host describes the fields that the API shows.
type Host struct {
	ID       string          `bson:"_id"`
	Revision int64           `bson:"rev"`
	Name     string          `bson:"name,omitempty"`
	Pool     string          `bson:"pool"`
	Pools    []string        `bson:"pools"`
	State    model.HostState `bson:"state"`
	Reason   string          `bson:"reason,omitempty"`
	// Physical and MAC decide its Kind. Rules ask that, and not these.
	Physical bool         `bson:"physical,omitempty"`
	MAC      string       `bson:"mac,omitempty"`
	Labels   model.Labels `bson:"labels,omitempty"`

	Size      string            `bson:"size,omitempty"`
	Price     float64           `bson:"price,omitempty"`
	Type      string            `bson:"type,omitempty"`
	Market    model.Market      `bson:"market,omitempty"`
	Location  string            `bson:"location,omitempty"`
	Image     string            `bson:"image,omitempty"`
	SingleUse bool              `bson:"single_use,omitempty"`
	MachineID string            `bson:"machine_id,omitempty"`
	Capacity  model.Resources   `bson:"capacity"`
	Report    *model.HostReport `bson:"report,omitempty"`

	Cordoned    bool `bson:"cordoned,omitempty"`
	Draining    bool `bson:"draining,omitempty"`
	Quarantined bool `bson:"quarantined,omitempty"`
	Reclaimed   bool `bson:"reclaimed,omitempty"`
	Kept        bool `bson:"kept,omitempty"`

	Work     []Assignment      `bson:"work,omitempty"`
	Groups   []model.HostGroup `bson:"groups,omitempty"`
	TasksRun int               `bson:"tasks_run,omitempty"`
	Failures int               `bson:"failures,omitempty"`
	IdleRuns []model.IdleRun   `bson:"idle_runs,omitempty"`
	// Remaps counts the stored runs of resource plug-ins, so that two runs at once cannot both be stored.
	Remaps int64  `bson:"remaps,omitempty"`
	BootID string `bson:"boot_id,omitempty"`

	CreatedAt    time.Time `bson:"created_at"`
	LaunchedAt   time.Time `bson:"launched_at,omitempty"`
	JoinedAt     time.Time `bson:"joined_at,omitempty"`
	IdleSince    time.Time `bson:"idle_since,omitempty"`
	MissingSince time.Time `bson:"missing_since,omitempty"`
	RetiredAt    time.Time `bson:"retired_at,omitempty"`
	TerminatedAt time.Time `bson:"terminated_at,omitempty"`
	// ServingAt is when contact last put it in service. That contact's heartbeat is stored only a moment later.
	ServingAt time.Time `bson:"serving_at,omitempty"`
	// AccountedAt is how far its time has been added to the costs or to Unbooked.
	AccountedAt time.Time `bson:"accounted_at,omitempty"`
	// Unbooked is time that the costs lack. All of it is in Pool, and in the hour of AccountedAt.
	Unbooked []HostTime `bson:"unbooked,omitempty"`
	// LastSeen is stored apart, with the heartbeats.
	LastSeen time.Time `bson:"-"`
}

// HostTime is how long a host spent in a phase. Only busy time has a user.
type HostTime struct {
	User    string      `bson:"user,omitempty"`
	Phase   model.Phase `bson:"phase"`
	Seconds float64     `bson:"seconds"`
}

// Serves reports whether the host takes the pool's tasks.
func (h *Host) Serves(pool string) bool { return slices.Contains(h.Pools, pool) }

// API returns what readers may see of the host.
func (h *Host) API() model.Host {
	host := model.Host{
		ID: h.ID, Revision: h.Revision, Name: h.Name, Pool: h.Pool, Pools: h.Pools, State: h.State, Reason: h.Reason,
		Physical: h.Physical, MAC: h.MAC, Labels: h.Labels,
		Size: h.Size, Price: h.Price, Type: h.Type, Market: h.Market, Location: h.Location, Image: h.Image,
		SingleUse: h.SingleUse, MachineID: h.MachineID, Capacity: h.Capacity, Report: h.Report,
		Cordoned: h.Cordoned, Draining: h.Draining, Quarantined: h.Quarantined, Reclaimed: h.Reclaimed, Kept: h.Kept,
		Groups: h.Groups, TasksRun: h.TasksRun, Failures: h.Failures, IdleRuns: h.IdleRuns,
		CreatedAt: h.CreatedAt, LaunchedAt: h.LaunchedAt, JoinedAt: h.JoinedAt, IdleSince: h.IdleSince,
		MissingSince: h.MissingSince, RetiredAt: h.RetiredAt, TerminatedAt: h.TerminatedAt, LastSeen: h.LastSeen,
	}
	for i := range h.Work {
		host.Work = append(host.Work, h.Work[i].api())
	}
	return host
}
