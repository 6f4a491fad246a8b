package netboot

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"path"

	"github.com/cavaliergopher/cpio"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
)

// gzipHeader says deflate, with no name and no time.
const gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"

// stream is a gzip member in the making. A deflate stream that was flushed can be continued by another compressor,
// so the agent is compressed once and each archive adds only its task.
type stream struct {
	packed   []byte
	checksum uint32
	length   uint32
}

// Write counts what goes into the compressor.
func (s *stream) Write(data []byte) (int, error) {
	s.checksum, s.length = crc32.Update(s.checksum, crc32.IEEETable, data), s.length+uint32(len(data))
	return len(data), nil
}

type entry struct {
	name    string
	mode    cpio.FileMode
	content []byte
}

func (s *stream) add(last bool, entries ...entry) error {
	packed := bytes.NewBuffer(s.packed)
	compressor, err := flate.NewWriter(packed, flate.BestSpeed)
	if err != nil {
		return errors.WithStack(err)
	}
	archive := cpio.NewWriter(io.MultiWriter(compressor, s))
	for _, e := range entries {
		if err := archive.WriteHeader(&cpio.Header{Name: path.Join(protocol.BootFolder, e.name), Mode: e.mode, Size: int64(len(e.content)), Links: 1}); err != nil {
			return errors.WithStack(err)
		}
		if _, err := archive.Write(e.content); err != nil {
			return errors.WithStack(err)
		}
	}
	if last {
		err = cmp.Or(archive.Close(), compressor.Close())
	} else {
		err = cmp.Or(archive.Flush(), compressor.Flush())
	}
	s.packed = packed.Bytes()
	return errors.WithStack(err)
}

// PackedAgent is the front of an archive, which is the same for every task.
type PackedAgent struct{ front stream }

// PackAgent compresses an agent's executable.
func PackAgent(executable []byte) (*PackedAgent, error) {
	front := stream{packed: []byte(gzipHeader)}
	err := front.add(false,
		entry{mode: cpio.TypeDir | 0o755},
		entry{name: protocol.BootAgentName, mode: cpio.TypeReg | 0o755, content: executable},
		entry{name: protocol.BootInitName, mode: cpio.TypeSymlink | 0o777, content: []byte(protocol.BootAgentName)})
	return &PackedAgent{front: front}, err
}

// Archive returns the gzipped newc cpio archive for a task. The same task gives the same bytes, so a download can resume.
func (p *PackedAgent) Archive(task protocol.BootTask) (*io.SectionReader, error) {
	content, err := json.Marshal(task)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	back := stream{checksum: p.front.checksum, length: p.front.length}
	if err := back.add(true, entry{name: protocol.BootTaskName, mode: cpio.TypeReg | 0o600, content: content}); err != nil {
		return nil, err
	}
	back.packed = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(back.packed, back.checksum), back.length)
	return io.NewSectionReader(joined{p.front.packed, back.packed}, 0, int64(len(p.front.packed)+len(back.packed))), nil
}

// joined reads two slices as one, without copying the first for each machine.
type joined struct{ front, back []byte }

func (j joined) ReadAt(into []byte, offset int64) (n int, err error) {
	for _, part := range [][]byte{j.front, j.back} {
		skipped := min(offset, int64(len(part)))
		n += copy(into[n:], part[skipped:])
		offset -= skipped
	}
	if n < len(into) {
		err = io.EOF
	}
	return n, err
}
