package model

import (
	"encoding/json"
	"time"
)

// Market says how a machine is bought. The zero value is on demand.
type Market string

// Markets.
const (
	MarketOnDemand Market = "on-demand"
	MarketSpot     Market = "spot"
)

// Availability is how likely a size is to be had. The zero value counts as high.
type Availability string

// Availabilities.
const (
	AvailabilityHigh   Availability = "high"
	AvailabilityMedium Availability = "medium"
	AvailabilityLow    Availability = "low"
)

// EC2Settings holds the settings of the ec2 provider. Credentials come from the SDK's standard chain.
type EC2Settings struct {
	Region          string            `json:"region,omitempty" bson:"region,omitempty"`
	Endpoint        string            `json:"endpoint,omitempty" bson:"endpoint,omitempty"`
	Image           string            `json:"image,omitempty" bson:"image,omitempty"`
	LaunchTemplate  string            `json:"launch_template,omitempty" bson:"launch_template,omitempty" doc:"An id or name, with an optional :VERSION."`
	Subnets         []string          `json:"subnets,omitempty" bson:"subnets,omitempty"`
	SecurityGroups  []string          `json:"security_groups,omitempty" bson:"security_groups,omitempty"`
	InstanceProfile string            `json:"instance_profile,omitempty" bson:"instance_profile,omitempty"`
	Tags            map[string]string `json:"tags,omitempty" bson:"tags,omitempty"`
}

// ExecSettings holds the settings of the exec provider.
type ExecSettings struct {
	Plugin   string          `json:"plugin" bson:"plugin" doc:"An executable in the plug-in folder."`
	Image    string          `json:"image,omitempty" bson:"image,omitempty" doc:"Passed to the plug-in. When it changes, hosts are replaced."`
	Zones    []string        `json:"zones,omitempty" bson:"zones,omitempty" doc:"Places in which capacity runs out separately."`
	Settings json.RawMessage `json:"settings,omitempty" bson:"settings,omitempty" doc:"Passed to the plug-in, and shown to every reader."`
}

// Backoff leaves a size out of a pool's orders for a while.
type Backoff struct {
	Size     string    `json:"size" bson:"size"`
	Location string    `json:"location,omitempty" bson:"location,omitempty" doc:"Absent for all."`
	Until    time.Time `json:"until" bson:"until"`
	Reason   string    `json:"reason" bson:"reason"`
}

// Trouble is what keeps a pool from launching the hosts that it wants.
type Trouble struct {
	Backoffs     []Backoff  `json:"backoffs,omitempty" bson:"backoffs,omitempty"`
	BootFailures int        `json:"boot_failures,omitempty" bson:"boot_failures,omitempty" doc:"In a row."`
	ProbeAt      time.Time  `json:"probe_at,omitzero" bson:"probe_at,omitempty" doc:"Set while the boot-failure breaker is open: when one host is next tried."`
	Shortfall    *Shortfall `json:"shortfall,omitempty" bson:"shortfall,omitempty"`
}

// Shortfall is demand for which no host could be ordered. It is tried again.
type Shortfall struct {
	Slots  float64   `json:"slots" bson:"slots"`
	Since  time.Time `json:"since" bson:"since"`
	Reason string    `json:"reason" bson:"reason"`
}

// Phase is what a host's time is spent on.
type Phase string

// Phases.
const (
	PhaseBooting  Phase = "booting"
	PhaseBusy     Phase = "busy"     // it has a user's task
	PhaseIdle     Phase = "idle"     // idle work counts as idle
	PhaseDraining Phase = "draining" // it is empty, and on its way out
)

// Cost is the time and money of some hosts. The fields that the report is not grouped by are empty.
type Cost struct {
	Pool    string            `json:"pool,omitempty"`
	Size    string            `json:"size,omitempty"`
	User    string            `json:"user,omitempty" doc:"Busy time is split among the users on a host, by their CPUs. Other time has no user."`
	Seconds map[Phase]float64 `json:"seconds"`
	Costs   map[Phase]float64 `json:"costs" doc:"In the currency of the sizes' prices."`
	Total   float64           `json:"total"`
}

// CostQuery asks for a cost report.
type CostQuery struct {
	By    []string  `query:"by" enum:"pool,size,user" doc:"pool by default."`
	Pool  string    `query:"pool"`
	Since time.Time `query:"since" doc:"Rounded down to the hour."`
}
