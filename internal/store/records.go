package store

import (
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

const settingsID = "settings"

// Settings is what holds for the whole installation.
type Settings struct {
	Format       int    `bson:"format"`
	Installation string `bson:"installation"`
	// Key signs launch credentials.
	Key    string `bson:"key"`
	Paused bool   `bson:"paused,omitempty"`
	// AppliedConfigs maps the path of each --config file to a digest of what it last held.
	AppliedConfigs map[string]string                `bson:"applied_configs,omitempty"`
	Jobs           map[model.JobType]model.Schedule `bson:"jobs,omitempty"`
	Retention      model.Retention                  `bson:"retention,omitempty"`
	Users          []model.Share                    `bson:"users,omitempty"`
	GitHub         *model.GitHub                    `bson:"github,omitempty"`
	// SettlesAt is when a restored database has had time to hear from its hosts. Until then nothing new starts.
	SettlesAt time.Time `bson:"settles_at,omitempty"`
	// DataDir is the folder that held a managed MongoDB when it last started.
	DataDir string `bson:"data_dir,omitempty"`
	// LocalDir is where the local provider keeps its hosts.
	LocalDir string `bson:"local_dir,omitempty"`
}

// Pool is a pool's settings and counters. Every transaction that changes a count writes this document, so two of
// them conflict where counting the hosts would let both pass a limit.
type Pool struct {
	Name     string     `bson:"_id"`
	Settings model.Pool `bson:"settings"`
	Deleting bool       `bson:"deleting,omitempty"`

	Billed    int   `bson:"billed"`    // hosts that are not terminated
	Up        int   `bson:"up"`        // hosts whose state is Up
	Epoch     int64 `bson:"epoch"`     // grows with each order and each change of settings, which void older plans
	Submitted int64 `bson:"submitted"` // tasks ever submitted

	Spend int64 `bson:"spend"` // the billed hosts' prices, in millionths

	Trouble record.Trouble `bson:"trouble"`
	// Holds is what each job last said it was holding back, so that the event is stored once.
	Holds map[model.JobType]string `bson:"holds,omitempty"`
}

// User is what a user has asked for and had, over all pools.
type User struct {
	Name    string `bson:"_id"`
	Queued  int    `bson:"queued"`  // tasks that are queued or blocked
	Running int64  `bson:"running"` // millionths of a slot
	// Used is recent slot-seconds as they stood at UsedAt.
	Used   float64   `bson:"used"`
	UsedAt time.Time `bson:"used_at"`
}

// Group is a task group.
type Group struct {
	ID   string          `bson:"_id"`
	Spec model.GroupSpec `bson:"spec"`
	// Members is kept, in order, for a single-host group only.
	Members       []string  `bson:"members,omitempty"`
	Hosts         []string  `bson:"hosts,omitempty"` // in it, and not leaving
	Unfinished    int       `bson:"unfinished"`
	LastSucceeded bool      `bson:"last_succeeded,omitempty"`
	FinishedAt    time.Time `bson:"finished_at,omitempty"`
}

// SingleHost reports whether the members run in order on one host.
func (g *Group) SingleHost() bool { return g.Spec.MaxHosts == 1 }

// Token is a credential. A host's has the host's id as its id and its user.
type Token struct {
	model.Token `bson:",inline"`
	Hash        string `bson:"hash"`
}

// Submission remembers an idempotency key.
type Submission struct {
	Digest    string    `bson:"digest"`
	Tasks     []string  `bson:"tasks"`
	CreatedAt time.Time `bson:"created_at"`
}
