package mongod

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const standInMongod = "#!/bin/sh\necho db version\n"

// machine is one with no mongod, whose only download site is on loopback.
type machine struct {
	home, bin string
	archive   []byte
	checksum  string
	downloads atomic.Int32
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{home: t.TempDir(), bin: t.TempDir()}
	m.publish(pack(t, standInMongod, tar.Header{Name: "mongodb/bin/mongos"}, tar.Header{Name: "mongodb/bin/mongod"}))
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path, _ := thisPlatform().archivePath(); r.URL.Path {
		case "/mirror/" + path + ".sha256":
			_, _ = io.WriteString(w, m.checksum)
		case "/mirror/" + path:
			m.downloads.Add(1)
			_, _ = w.Write(m.archive)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(site.Close)
	t.Setenv(mirrorVariable, site.URL+"/mirror")
	t.Setenv(binaryVariable, "")
	t.Setenv("PATH", m.bin)
	t.Setenv("HOME", m.home)
	t.Setenv("XDG_CACHE_HOME", m.home)
	return m
}

func (m *machine) publish(archive []byte) {
	m.archive, m.checksum = archive, fmt.Sprintf("%x  mongodb.tgz\n", sha256.Sum256(archive))
}

// files lists the names of the regular files under the home folder.
func (m *machine) files(t *testing.T) (names []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(m.home, func(_ string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

func pack(t *testing.T, content string, entries ...tar.Header) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, entry := range entries {
		body := content
		if entry.Linkname != "" {
			entry.Typeflag, body = tar.TypeSymlink, ""
		}
		entry.Size = int64(len(body))
		require.NoError(t, archive.WriteHeader(&entry))
		_, err := io.WriteString(archive, body)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, zipped.Close())
	return packed.Bytes()
}

func find(t *testing.T) (path, said string) {
	t.Helper()
	path, err := Find(t.Context(), func(line string) { said += line + "\n" })
	assert.NoError(t, err)
	return path, said
}

func TestFindPrefersTheVariableThenThePathThenTheCache(t *testing.T) {
	m := newMachine(t)
	installed, said := find(t)
	assert.Regexp(t, `(?s)downloading .*100%.*Installed`, said)
	assert.ElementsMatch(t, []string{"lock", "mongod"}, m.files(t))

	path, said := find(t)
	assert.Equal(t, installed, path)
	assert.Empty(t, said)

	writeScript(t, filepath.Join(m.bin, "mongod"), "")
	path, _ = find(t)
	assert.Equal(t, filepath.Join(m.bin, "mongod"), path)

	t.Setenv(binaryVariable, installed)
	path, _ = find(t)
	assert.Equal(t, installed, path)

	t.Setenv(binaryVariable, filepath.Join(m.bin, "absent"))
	_, err := Find(t.Context(), nil)
	assert.ErrorContains(t, err, binaryVariable)
}

func TestConcurrentFindsInstallOnce(t *testing.T) {
	m := newMachine(t)
	var finders sync.WaitGroup
	for range 5 {
		finders.Go(func() {
			path, _ := find(t)
			assert.FileExists(t, path)
		})
	}
	finders.Wait()
	assert.EqualValues(t, 1, m.downloads.Load())
}

func TestABadDownloadInstallsNothing(t *testing.T) {
	for want, spoil := range map[string]func(*testing.T, *machine){
		"not the published":       func(_ *testing.T, m *machine) { m.archive = m.archive[:20] },
		"does not hold a SHA-256": func(_ *testing.T, m *machine) { m.checksum = "<html>" },
		"larger than":             func(_ *testing.T, m *machine) { m.checksum = strings.Repeat("0", 2*maxChecksumSize) },
		"invalid header":          func(_ *testing.T, m *machine) { m.publish([]byte("not a gzip file")) },
		"404":                     func(t *testing.T, _ *machine) { t.Setenv(mirrorVariable, os.Getenv(mirrorVariable)+"/absent") },
		"must be an http":         func(t *testing.T, _ *machine) { t.Setenv(mirrorVariable, "nonsense") },
		"holds no bin/mongod": func(t *testing.T, m *machine) {
			m.publish(pack(t, "x", tar.Header{Name: "../../escaped"}, tar.Header{Name: "mongodb/bin/mongod", Linkname: "../../elsewhere"}))
		},
		"libssl is missing": func(t *testing.T, m *machine) {
			m.publish(pack(t, "#!/bin/sh\necho libssl is missing; exit 127", tar.Header{Name: "mongodb/bin/mongod"}))
		},
	} {
		t.Run(want, func(t *testing.T) {
			m := newMachine(t)
			spoil(t, m)
			_, err := Find(t.Context(), nil)
			assert.ErrorContains(t, err, want)
			assert.Equal(t, []string{"lock"}, m.files(t))
		})
	}
}

func TestAnArchiveThatUnpacksTooLargeIsRefused(t *testing.T) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	require.NoError(t, tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: "mongodb/bin/mongod", Size: maxUnpackedSize + 1}))
	require.NoError(t, zipped.Close())
	assert.ErrorContains(t, extractMongod(&packed, filepath.Join(t.TempDir(), "mongod")), "unpacks to more than")
}

func TestAMirrorsPasswordIsNotShown(t *testing.T) {
	newMachine(t)
	mirror, err := url.Parse(os.Getenv(mirrorVariable))
	require.NoError(t, err)
	mirror.User = url.UserPassword("user", "hunter2")
	t.Setenv(mirrorVariable, mirror.String())
	_, said := find(t)
	assert.NotContains(t, said, "hunter2")
}

func TestAnInterruptedCondaInstallIsRedone(t *testing.T) {
	m := newMachine(t)
	conda, record := filepath.Join(m.bin, "mamba"), filepath.Join(m.bin, "arguments")
	install := `PATH=/bin:/usr/bin; mkdir -p "$5/bin"; cp "$0.mongod" "$5/bin/mongod"; echo "$@" >"${0%/*}/arguments"`
	writeScript(t, conda+".mongod", "")
	writeScript(t, conda, install+"; sleep 600")

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_ = poll(ctx, func() (bool, error) { return exists(record), nil })
		cancel()
	}()
	_, err := Find(ctx, nil)
	require.ErrorIs(t, err, context.Canceled)

	// A killed process could not have cleaned up.
	root, err := os.UserCacheDir()
	require.NoError(t, err)
	writeScript(t, binaryIn(filepath.Join(root, "muster", "mongodb-"+version, attemptPrefix+"killed")), "")

	writeScript(t, conda, install)
	_, said := find(t)
	assert.Contains(t, said, "from conda-forge with mamba")
	assert.ElementsMatch(t, []string{"lock", "mongod"}, m.files(t))
	arguments, err := os.ReadFile(record)
	require.NoError(t, err)
	assert.Contains(t, string(arguments), "--override-channels --channel conda-forge mongodb="+version)
	assert.Zero(t, m.downloads.Load())
}

func TestArchiveNames(t *testing.T) {
	for _, c := range []struct{ os, arch, release, want string }{
		{"darwin", "arm64", "", "osx/mongodb-macos-arm64"},
		{"darwin", "amd64", "", "osx/mongodb-macos-x86_64"},
		{"linux", "amd64", "ID=debian\nVERSION_ID=\"12\"", "linux/mongodb-linux-x86_64-debian12"},
		{"linux", "arm64", "ID=debian\nVERSION_ID=\"12\"", "linux/mongodb-linux-aarch64-ubuntu2204"},
		{"linux", "arm64", "ID=ubuntu\nVERSION_ID=\"24.04\"", "linux/mongodb-linux-aarch64-ubuntu2404"},
		{"linux", "amd64", "ID=ubuntu\nVERSION_ID=\"20.04\"", "linux/mongodb-linux-x86_64-ubuntu2004"},
		{"linux", "amd64", "ID=rocky\nID_LIKE=\"rhel centos\"\nVERSION_ID=8.10", "linux/mongodb-linux-x86_64-rhel8"},
		{"linux", "amd64", "ID=fedora\nVERSION_ID=41", "linux/mongodb-linux-x86_64-rhel93"},
		{"linux", "amd64", "ID=amzn\nID_LIKE=fedora\nVERSION_ID=2023", "linux/mongodb-linux-x86_64-amazon2023"},
		{"linux", "amd64", "ID=sles\nID_LIKE=suse\nVERSION_ID=15.6", "linux/mongodb-linux-x86_64-suse15"},
		{"linux", "amd64", "ID=alpine", ""},
		{"linux", "riscv64", "ID=debian", ""},
		{"freebsd", "amd64", "", ""},
	} {
		path, err := platform{os: c.os, arch: c.arch, release: parseOSRelease(c.release)}.archivePath()
		if c.want == "" {
			assert.ErrorContains(t, err, "publishes no archive")
		} else {
			assert.Equal(t, c.want+"-"+version+".tgz", path)
		}
	}
}
