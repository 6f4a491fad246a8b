package boottest

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cavaliergopher/cpio"
	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"
)

// Unpack requires one whole gzip member, and returns the archive's folder and task. It streams, as an archive
// holds a whole agent.
func Unpack(t *testing.T, archive io.Reader) (string, protocol.BootTask) {
	t.Helper()
	unzipped, err := gzip.NewReader(archive)
	require.NoError(t, err)
	unzipped.Multistream(false)
	plain := bufio.NewReader(unzipped)
	magic, err := plain.Peek(6)
	require.NoError(t, err)
	require.Equal(t, "070701", string(magic), "newc")
	root, entries := t.TempDir(), cpio.NewReader(plain)
	for header, err := entries.Next(); !errors.Is(err, io.EOF); header, err = entries.Next() {
		require.NoError(t, err)
		switch path := filepath.Join(root, header.Name); {
		case header.Mode.IsDir():
			require.NoError(t, os.Mkdir(path, 0o755))
		case header.Linkname != "":
			require.NoError(t, os.Symlink(header.Linkname, path))
		default:
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, os.FileMode(header.Mode.Perm()))
			require.NoError(t, err)
			_, err = io.Copy(file, entries)
			require.NoError(t, cmp.Or(err, file.Close()))
		}
	}
	_, err = io.Copy(io.Discard, plain)
	require.NoError(t, err, "the checksum at the end")
	dir := filepath.Join(root, protocol.BootFolder)
	var task protocol.BootTask
	require.NoError(t, json.Unmarshal([]byte(ContentOf(t, filepath.Join(dir, protocol.BootTaskName))), &task))
	return dir, task
}

// ContentOf reads a file that must exist.
func ContentOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
