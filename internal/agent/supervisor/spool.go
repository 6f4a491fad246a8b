package supervisor

import (
	"fmt"
	"os"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/disk"
)

// A quarter of the limit, within these bounds, is kept for the end of the output, where errors usually are.
const (
	minTail = 128
	maxTail = 256 << 10
)

// spool stores output up to a limit. The file only grows, so that it can be sent while it is written: the head goes
// straight to it, and the tail waits in memory for close.
type spool struct {
	folder   Folder
	file     *os.File // nil until there is output
	size     int64
	headRoom int64
	tailRoom int
	tail     []byte
	pastHead int64 // bytes that came after the head, kept or not
	midLine  bool
}

func newSpool(folder Folder, limit int64) *spool {
	limit = max(limit, 0)
	tailRoom := min(max(limit/4, minTail), maxTail, limit)
	return &spool{folder: folder, headRoom: limit - tailRoom, tailRoom: int(tailRoom)}
}

func (s *spool) write(data []byte) error {
	cut := min(int64(len(data)), max(s.headRoom-s.size, 0))
	head, rest := data[:cut], data[cut:]
	s.pastHead += int64(len(rest))
	s.tail = append(s.tail, rest...)
	if len(s.tail) > 2*s.tailRoom {
		s.tail = append(s.tail[:0], s.tail[len(s.tail)-s.tailRoom:]...)
	}
	return s.store(head)
}

func (s *spool) close() error {
	err := s.store(s.ending())
	if s.file != nil {
		if closeErr := s.file.Close(); err == nil {
			err = errors.WithStack(closeErr)
		}
	}
	return err
}

func (s *spool) ending() []byte {
	if s.pastHead <= int64(s.tailRoom) {
		return s.tail
	}
	kept := max(s.tailRoom-len(s.gapLine(s.pastHead)), 0)
	ending := append(s.gapLine(s.pastHead-int64(kept)), s.tail[len(s.tail)-kept:]...)
	return ending[:min(len(ending), s.tailRoom)]
}

func (s *spool) gapLine(dropped int64) []byte {
	var line []byte
	if s.midLine {
		line = append(line, '\n')
	}
	return fmt.Appendf(line, "[muster: %d bytes dropped here to stay within max_output]\n", dropped)
}

func (s *spool) store(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if s.file == nil {
		if err := s.folder.make(); err != nil {
			return err
		}
		file, err := disk.Open(s.folder.Path(outputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
		if err != nil {
			return err
		}
		s.file = file
	}
	n, err := s.file.Write(data)
	s.size += int64(n)
	s.midLine = data[len(data)-1] != '\n'
	return errors.WithStack(err)
}
