package server

import (
	"bytes"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

type configFile struct {
	path    string
	content bytes.Buffer
	config  *model.Config
	source  *spec.Source
}

func readConfig(path string) (*configFile, error) {
	if path == "" {
		return &configFile{}, nil
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, errors.Wrap(err, "reading --config")
	}
	defer func() { _ = opened.Close() }()
	file := &configFile{}
	if file.path, err = filepath.Abs(path); err != nil {
		return nil, errors.WithStack(err)
	}
	file.config, file.source, err = spec.ReadConfig(path, io.TeeReader(opened, &file.content))
	return file, err
}

// prepare stores what the options ask for, before any job can run.
func (s *Server) prepare(ctx context.Context, dir dataDir, file *configFile, paused bool) error {
	if paused {
		if err := s.fleet.SetPaused(ctx, "serve --paused", true); err != nil {
			return err
		}
	}
	if err := s.applyConfig(ctx, file); err != nil {
		return err
	}
	if err := s.ensureAdminToken(ctx, dir); err != nil {
		return err
	}
	settings, err := s.fleet.Settings(ctx)
	if err != nil {
		return err
	}
	grip.InfoWhen(ctx, settings.Paused, "the fleet is paused: no host is ended and no task requeued until muster resume")
	for _, name := range slices.Sorted(maps.Keys(settings.Pools)) {
		pool := settings.Pools[name]
		grip.InfoWhen(ctx, pool.Provider == model.ProviderLocal && pool.RunAs == "", message.Fields{
			"message": "this local pool trusts submitters fully: their tasks run on this machine, as the server's user", "pool": name,
		})
	}
	// Every process must see the same local hosts, so the first server's folder stays in use while it exists.
	if _, err := os.Stat(settings.LocalDir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir.path("hosts"), 0o711); err != nil {
		return errors.Wrap(err, "making the folder for local hosts")
	}
	return s.fleet.SetLocalDir(ctx, dir.path("hosts"))
}

func (s *Server) applyConfig(ctx context.Context, file *configFile) error {
	if file.config == nil {
		return nil
	}
	applied, err := s.fleet.ApplyFile(ctx, file.path, file.content.Bytes(), file.config)
	if problems := (spec.Problems{}); errors.As(err, &problems) {
		return file.source.Locate(problems)
	}
	if err == nil && !applied {
		grip.Info(ctx, message.Fields{"message": "the settings file is unchanged, so the stored settings stand", "file": file.path})
	}
	return err
}

// ensureAdminToken writes the file first, so that a crash cannot leave a token that nobody has.
func (s *Server) ensureAdminToken(ctx context.Context, dir dataDir) error {
	if exists, err := s.fleet.Store().HasAdminToken(ctx); err != nil || exists {
		return err
	}
	secret := fleet.NewSecret()
	if err := dir.write("admin-token", secret); err != nil {
		return err
	}
	_, err := s.fleet.AddToken(ctx, "the first start", firstAdmin(), secret)
	grip.InfoWhen(ctx, err == nil, message.Fields{"message": "wrote the first admin token", "file": dir.path("admin-token")})
	return err
}
