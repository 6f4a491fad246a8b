package mongod

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/pkg/errors"
)

// The real archive is about 100 MB, and its mongod about twice that.
const (
	maxArchiveSize  = 1 << 30
	maxUnpackedSize = 2 << 30
	maxChecksumSize = 4 << 10
)

// installArchive puts the archive's mongod in prefix/bin. Nothing is unpacked
// before the checksum has matched.
func installArchive(ctx context.Context, source *url.URL, prefix string, notify func(string)) error {
	published, err := fetchChecksum(ctx, source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(binaryIn(prefix)), 0o755); err != nil {
		return errors.WithStack(err)
	}
	archive, err := os.Create(filepath.Join(prefix, "archive.tgz"))
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() {
		_ = archive.Close()
		_ = os.Remove(archive.Name())
	}()

	digest := sha256.New()
	if err := download(ctx, source, io.MultiWriter(archive, digest), maxArchiveSize, notify); err != nil {
		return err
	}
	if actual := digest.Sum(nil); !bytes.Equal(actual, published) {
		return errors.Errorf("%s has SHA-256 %x, not the published %x, and was discarded; try again", source.Redacted(), actual, published)
	}
	err = extractMongod(io.NewSectionReader(archive, 0, maxArchiveSize), binaryIn(prefix))
	return errors.Wrapf(err, "unpacking %s", source.Redacted())
}

// fetchChecksum reads the archive's companion file, in the format of sha256sum.
func fetchChecksum(ctx context.Context, archive *url.URL) ([]byte, error) {
	source := archive.JoinPath("..", path.Base(archive.Path)+".sha256")
	var content strings.Builder
	if err := download(ctx, source, &content, maxChecksumSize, func(string) {}); err != nil {
		return nil, err
	}
	text, _, _ := strings.Cut(strings.TrimSpace(content.String()), " ")
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		return nil, errors.Errorf("%s does not hold a SHA-256 checksum", source.Redacted())
	}
	return sum, nil
}

// extractMongod copies one regular file to a path of our choosing, so neither
// names nor links in the archive decide where anything is written.
func extractMongod(archive io.Reader, target string) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return errors.WithStack(err)
	}
	entries := tar.NewReader(unzipped)
	for remaining := int64(maxUnpackedSize); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return errors.New("the archive holds no bin/mongod")
		}
		if err != nil {
			return errors.WithStack(err)
		}
		if remaining -= entry.Size; remaining < 0 {
			return errors.Errorf("the archive unpacks to more than %s", humanize.IBytes(maxUnpackedSize))
		}
		if matches, _ := path.Match("*/bin/mongod", path.Clean(entry.Name)); matches && entry.Typeflag == tar.TypeReg {
			return writeProgram(target, entries)
		}
	}
}

func writeProgram(target string, content io.Reader) error {
	file, err := os.OpenFile(target, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return errors.WithStack(err)
	}
	_, err = io.Copy(file, content)
	return errors.WithStack(cmp.Or(err, file.Close()))
}
