package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci/github"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// errDryRun undoes a change that was made only to see what it would do.
var errDryRun = errors.New("dry run")

// Apply stores a config's pools and sections, and returns what that changed or, in a dry run, would change.
func (f *Fleet) Apply(ctx context.Context, by string, config *model.Config, dryRun bool) ([]model.Change, error) {
	if err := spec.CheckConfig(config); err != nil {
		return nil, err
	}
	if err := f.complete(ctx, config); err != nil {
		return nil, err
	}
	var changes []model.Change
	err := f.write(ctx, store.Reads{}, func(c change) (err error) {
		if changes, err = c.apply(by, config); err == nil && dryRun {
			return errDryRun
		}
		return err
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return nil, err
	}
	return changes, nil
}

// ApplyFile applies a checked config unless the file at this path held the same content when it was last applied, so
// that a restart does not undo what was applied since.
func (f *Fleet) ApplyFile(ctx context.Context, path string, content []byte, config *model.Config) (applied bool, err error) {
	key, sum := digest(path), digest(string(content))
	changed := func(settings *store.Settings) bool {
		last, known := settings.AppliedConfigs[key]
		// The same content under a new path is a file that has been moved.
		return last != sum && (known || !slices.Contains(slices.Collect(maps.Values(settings.AppliedConfigs)), sum))
	}
	// A restart with the same file must not depend on reaching a provider.
	stored, err := f.store.Settings(ctx)
	if err == nil && changed(stored) {
		err = f.complete(ctx, config)
	}
	if err != nil {
		return false, err
	}
	return writeFor(ctx, f, store.Reads{}, func(c change, applied *bool) error {
		settings := c.Settings()
		*applied = changed(stored) && changed(settings)
		if settings.AppliedConfigs == nil {
			settings.AppliedConfigs = map[string]string{}
		}
		settings.AppliedConfigs[key] = sum
		c.SaveSettings()
		if !*applied {
			return nil
		}
		_, err := c.apply("the server's --config", config)
		return err
	})
}

// complete does the checks and look-ups that need the world outside, and so cannot be in a transaction.
func (f *Fleet) complete(ctx context.Context, config *model.Config) error {
	if config.GitHub != nil && !spec.NoGitHub(config.GitHub) {
		if problems := github.CheckFiles(config.GitHub); len(problems) > 0 {
			return problems
		}
	}
	return f.completeSizes(ctx, config)
}

func (c change) apply(by string, config *model.Config) ([]model.Change, error) {
	all := []model.Change{}
	for i, pool := range config.Pools {
		changes, refusal := c.applyPool(by, pool)
		if refusal != "" {
			return nil, spec.Problems{{Path: fmt.Sprintf("pools[%d].provider", i), Message: refusal}}
		}
		all = append(all, changes...)
	}
	for i, pool := range config.Pools {
		if pool.Overflow == "" {
			continue
		}
		if target := c.Pools.Get(pool.Overflow); target == nil || target.Deleting || target.Settings.Physical() {
			return nil, spec.Problems{{Path: fmt.Sprintf("pools[%d].overflow", i), Message: fmt.Sprintf("there is no pool %q that launches hosts: name one, or add it", pool.Overflow)}}
		}
	}
	settings := c.Settings()
	var changes []model.Change
	if config.Jobs != nil {
		changes = append(changes, spec.Diff("jobs", settings.Jobs, config.Jobs)...)
		settings.Jobs = config.Jobs
	}
	if config.Users != nil {
		changes = append(changes, spec.Diff("users", sharesByName(settings.Users), sharesByName(config.Users))...)
		settings.Users = config.Users
		c.WakeDispatch()
	}
	if config.Retention != nil {
		changes = append(changes, spec.Diff("retention", settings.Retention, *config.Retention)...)
		settings.Retention = *config.Retention
	}
	if config.GitHub != nil {
		more, err := c.applyGitHub(config.GitHub)
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	if err := c.checkRunnerKinds(); err != nil {
		return nil, err
	}
	if len(changes) > 0 {
		c.SaveSettings()
		c.Record("fleet.updated", "fleet", "", fmt.Sprintf("%s changed %s", by, describeChanges(changes)))
	}
	return append(all, changes...), nil
}

func sharesByName(shares []model.Share) map[string]model.Share {
	byName := make(map[string]model.Share, len(shares))
	for _, share := range shares {
		byName[share.Name] = share
	}
	return byName
}

func describeChanges(changes []model.Change) string {
	parts := make([]string, len(changes))
	for i, change := range changes {
		parts[i] = fmt.Sprintf("%s from %q to %q", change.Field, change.Old, change.New)
	}
	return clip(strings.Join(parts, ", "))
}

// SetFolders records where the local provider keeps its hosts, and where a managed MongoDB is.
func (f *Fleet) SetFolders(ctx context.Context, localDir, dataDir string) error {
	return f.changeSettings(ctx, func(s *store.Settings) { s.LocalDir, s.DataDir = localDir, dataDir })
}

func (f *Fleet) changeSettings(ctx context.Context, set func(*store.Settings)) error {
	return f.write(ctx, store.Reads{}, func(c change) error {
		set(c.Settings())
		c.SaveSettings()
		return nil
	})
}
