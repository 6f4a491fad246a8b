package server

import (
	"context"
	"os"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/plugin"
	"github.com/musterfleet/muster/internal/store"
)

// usePlugins takes the folder named by --plugin-dir, if there is one.
func (s *Server) usePlugins(dir string) error {
	if dir == "" {
		return nil
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return errors.Errorf("--plugin-dir %s is not a folder: make it, or name another", dir)
	}
	absolute, err := filepath.Abs(dir)
	s.plugins = plugin.Folder(absolute)
	return errors.Wrap(err, "finding --plugin-dir")
}

// inheritPlugins gives a worker that names no folder the one that a server was started with, if it is on this
// machine. Otherwise the jobs that it took would fail for want of their plug-ins.
func (s *Server) inheritPlugins(ctx context.Context, db *store.Store) error {
	servers, err := db.Servers.All(ctx)
	for _, server := range servers {
		if _, err := os.Stat(server.PluginDir); s.plugins == "" && err == nil {
			s.plugins = plugin.Folder(server.PluginDir)
		}
	}
	return err
}
