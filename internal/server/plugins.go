package server

import (
	"os"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/plugin"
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
