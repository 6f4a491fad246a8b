package topology

import (
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"

	"github.com/musterfleet/muster/model"
)

const (
	cpuDir  = "sys/devices/system/cpu"
	nodeDir = "sys/devices/system/node"

	maxFileSize = 1 << 20
)

// sysfs is a machine's root folder. Kernels differ in the files that they offer, so a missing one is no error.
type sysfs struct{ root fs.FS }

func (s sysfs) text(name string) (text string, found bool, err error) {
	file, err := s.root.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	if err != nil {
		return "", false, errors.WithStack(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize))
	return strings.Trim(string(data), " \t\r\n\x00"), true, errors.WithStack(err)
}

// numbered returns, in order, the N of each entry of dir that is named prefixN.
func (s sysfs) numbered(dir, prefix string) ([]int, error) {
	entries, err := fs.ReadDir(s.root, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.WithStack(err)
	}
	var ids []int
	for _, entry := range entries {
		if id, ok := parseID(strings.TrimPrefix(entry.Name(), prefix)); ok && entry.Name() == prefix+strconv.Itoa(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// cpus reads the first of the named files that dir has. Each is a list or a mask, as its name says.
func (s sysfs) cpus(dir string, names ...string) (ids []int, found bool, err error) {
	for _, name := range names {
		file := path.Join(dir, name)
		text, found, err := s.text(file)
		if err != nil {
			return nil, false, err
		}
		if !found {
			continue
		}
		parse := parseMask
		if name == "online" || strings.HasSuffix(name, "list") {
			parse = protocol.ParseCPUList
		}
		ids, err := parse(text)
		return ids, true, errors.Wrap(err, file)
	}
	return nil, false, nil
}

// memory reads MemTotal from a meminfo file, the machine's or a zone's. It is 0 without one.
func (s sysfs) memory(name string) (model.Bytes, error) {
	text, _, err := s.text(name)
	_, rest, found := strings.Cut(text, "MemTotal:")
	if err != nil || !found {
		return 0, err
	}
	amount, _, _ := strings.Cut(rest, "kB")
	kib, err := strconv.ParseInt(strings.TrimSpace(amount), 10, 64)
	if err != nil || kib < 0 || kib > math.MaxInt64>>20 {
		return 0, errors.Errorf("%s: MemTotal is not a number of kB", name)
	}
	return model.Bytes(kib << 10), nil
}
