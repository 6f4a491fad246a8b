package netboot

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

// ArchLabel is the host label that names a machine's architecture.
const ArchLabel = "arch"

// Library is a server's boot folder, and the agents that it has compressed.
type Library struct {
	dir string

	mutex  sync.Mutex
	packed map[string]packedFile // by path
}

type packedFile struct {
	source fs.FileInfo
	agent  *PackedAgent
}

// NewLibrary serves the files directly in dir, which need not exist yet.
func NewLibrary(dir string) *Library { return &Library{dir: dir, packed: map[string]packedFile{}} }

// Path returns where a file of the boot folder is.
func (l *Library) Path(name string) (string, error) {
	path := filepath.Join(l.dir, name)
	if !spec.IsURL(name) && spec.CheckBootFile(name) == nil {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
	}
	return "", errors.Errorf("the server's boot folder has no file %.80q: put it there, or name another", name)
}

// Check says what the library lacks for booting the machine so.
func (l *Library) Check(labels model.Labels, boot model.Boot) error {
	for _, file := range Files(boot) {
		if spec.IsURL(file) {
			continue
		}
		if _, err := l.Path(file); err != nil {
			return err
		}
	}
	_, err := l.AgentPath(labels)
	return err
}

// AgentPath returns the Linux agent for a machine, by its ArchLabel.
func (l *Library) AgentPath(labels model.Labels) (string, error) {
	arch := cmp.Or(labels[ArchLabel], runtime.GOARCH)
	arch = cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[arch], arch)
	if runtime.GOOS == "linux" && arch == runtime.GOARCH {
		return "/proc/self/exe", nil // still this release after an upgrade has replaced the file
	}
	name := "muster-linux-" + arch
	path, err := l.Path(name)
	if err != nil {
		return "", errors.Errorf("the server runs on %s/%s, so this machine's agent must be in the boot folder: put %.80q there", runtime.GOOS, runtime.GOARCH, name)
	}
	return path, nil
}

// Agent returns the agent for a machine. It is compressed again only when its file has changed.
func (l *Library) Agent(labels model.Labels) (*PackedAgent, error) {
	path, err := l.AgentPath(labels)
	if err != nil {
		return nil, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	if known, ok := l.packed[path]; ok && known.source.Size() == info.Size() && known.source.ModTime().Equal(info.ModTime()) {
		return known.agent, nil
	}
	executable, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	agent, err := PackAgent(executable)
	if err == nil {
		l.packed[path] = packedFile{source: info, agent: agent}
	}
	return agent, err
}
