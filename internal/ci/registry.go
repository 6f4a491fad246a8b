package ci

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Driver is all that Muster knows of one CI system, whose settings have the type S. The zero S is the empty section,
// which removes the stored one.
type Driver[S any] struct {
	// Name is that of its settings, its origin, its collections and its route under /hooks, and starts those of its jobs.
	Name string
	// Title is its name in a sentence.
	Title string
	// Field returns its section of a config. It is nil for a system that has no field there, and is set under ci.NAME.
	Field func(*model.Config) *S
	// Check checks a section and fills in its defaults. Relative paths are from folder, and refused if that is empty.
	Check func(c *spec.Checker, path string, settings *S, folder string)
	// Verify reads, on the server, the files that a checked section names.
	Verify func(path string, settings *S) spec.Problems
	// Describe says what the core needs of a checked section.
	Describe func(*S) Description
	// Open makes no request.
	Open func(*S) (System, error)

	// DefaultCommand starts a runner of a kind that has no command.
	DefaultCommand model.Command
	// UnusedSetting and UnusedAdvice are for muster why, when a runner gets no job. The advice takes the repository as %s.
	UnusedSetting, UnusedAdvice string
}

// Description is a system's settings as the core sees them.
type Description struct {
	// Account says where the runners are registered. It must not change while any is.
	Account string
	Kinds   []model.RunnerKind
}

// driver is a Driver without the type of its settings.
type driver struct {
	name, title, path           string
	defaultCommand              model.Command
	unusedSetting, unusedAdvice string

	verify func(*model.Config) error
	// section returns what is to be stored for a config in place of old, which is old if the config is silent.
	section  func(config *model.Config, old store.Section) (store.Section, []model.Change, error)
	describe func(store.Section) (Description, error)
	open     func(store.Section) (System, error)
}

// drivers is written only while packages are initialised.
var drivers = map[string]*driver{}

// Register adds a CI system. Call it from an init function. It panics if the name is taken.
func Register[S any](d Driver[S]) {
	if drivers[d.Name] != nil {
		panic("ci: the name " + d.Name + " is taken")
	}
	drivers[d.Name] = &driver{
		name: d.Name, title: d.Title, path: d.path(), defaultCommand: d.DefaultCommand, unusedSetting: d.UnusedSetting, unusedAdvice: d.UnusedAdvice,
		verify: d.verify, section: d.section, describe: d.describe, open: d.open,
	}
	spec.RegisterCISystem(spec.CISystem{
		Name: d.Name, HasField: d.Field != nil, Check: d.check,
		Jobs: []model.JobType{MatchJob(d.Name), RegisterJob(d.Name), SyncJob(d.Name)}, Event: eventType(d.Name),
	})
}

// Names lists the registered systems.
func Names() []string { return slices.Sorted(maps.Keys(drivers)) }

// MatchJob names the job that calls a system's Service.Match.
func MatchJob(system string) model.JobType { return model.JobType(system + "-match") }

// RegisterJob names the job that calls a system's Service.Register.
func RegisterJob(system string) model.JobType { return model.JobType(system + "-register") }

// SyncJob names the job that calls a system's Service.Sync.
func SyncJob(system string) model.JobType { return model.JobType(system + "-sync") }

func eventType(system string) string { return "task." + system }

func (d Driver[S]) path() string {
	if d.Field != nil {
		return d.Name
	}
	return "ci." + d.Name
}

func (d Driver[S]) check(c *spec.Checker, config *model.Config, folder string) {
	if d.Field == nil {
		settings := new(S)
		c.CISettings(config, d.Name, settings, func(path string) { d.Check(c, path, settings, folder) })
	} else if settings := d.Field(config); settings != nil {
		d.Check(c, d.path(), settings, folder)
	}
}

// given returns a checked config's section, which is nil if it is empty, and whether the config has one.
func (d Driver[S]) given(config *model.Config) (settings *S, present bool, err error) {
	if d.Field != nil {
		settings = d.Field(config)
	} else if written := config.CI[d.Name]; written != nil {
		settings = new(S)
		err = errors.Wrapf(json.Unmarshal(written, settings), "reading %s", d.path())
	}
	if present = settings != nil; present && reflect.ValueOf(*settings).IsZero() {
		settings = nil
	}
	return settings, present, err
}

func (d Driver[S]) verify(config *model.Config) error {
	settings, _, err := d.given(config)
	if err != nil || settings == nil {
		return err
	}
	if problems := d.Verify(d.path(), settings); len(problems) > 0 {
		return problems
	}
	return nil
}

func (d Driver[S]) section(config *model.Config, old store.Section) (store.Section, []model.Change, error) {
	after, present, err := d.given(config)
	if err != nil || !present {
		return old, nil, err
	}
	before, err := store.DecodeSection[S](old)
	changes := spec.Diff(d.Name, before, after)
	if err != nil || after == nil {
		return nil, changes, err
	}
	section, err := store.EncodeSection(after)
	return section, changes, err
}

func (d Driver[S]) describe(section store.Section) (Description, error) {
	settings, err := store.DecodeSection[S](section)
	if err != nil || settings == nil {
		return Description{}, err
	}
	return d.Describe(settings), nil
}

func (d Driver[S]) open(section store.Section) (System, error) {
	settings, err := store.DecodeSection[S](section)
	if err != nil {
		return nil, err
	}
	return d.Open(settings)
}
