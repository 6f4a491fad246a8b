package topology

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/proc"
	"github.com/musterfleet/muster/internal/protocol"

	"github.com/musterfleet/muster/model"
)

var errNoCPUs = errors.New("it lists no online CPU; name a folder that holds " + cpuDir)

// Read returns the online CPUs and the zones of the machine whose sys and proc folders are under sysroot.
// "" or "/" is this machine, which counts as a single zone if it has no sysfs.
func Read(sysroot string) (model.Topology, error) {
	sysroot = cmp.Or(sysroot, "/")
	topology, err := readFS(os.DirFS(sysroot))
	if sysroot == "/" && errors.Is(err, errNoCPUs) {
		return SingleZone(nil), nil
	}
	return topology, errors.Wrapf(err, "reading the topology under %s", sysroot)
}

// SingleZone describes this machine when its topology cannot be read: one zone with all its memory and the given
// CPUs, or with all its CPUs if none is given.
func SingleZone(cpus []int) model.Topology {
	if len(cpus) == 0 {
		for cpu := range runtime.NumCPU() {
			cpus = append(cpus, cpu)
		}
	}
	threads := make([]model.Thread, len(cpus))
	for i, cpu := range cpus {
		threads[i] = model.Thread{ID: cpu, Core: cpu}
	}
	memory, _ := proc.Memory() // a zone without memory is still valid
	return assemble(threads, []model.Zone{{Memory: model.Bytes(memory)}})
}

// Restrict returns a copy of t with only the given CPUs. Every zone stays, with its memory and devices.
func Restrict(t model.Topology, cpus []int) model.Topology {
	allowed := slices.Sorted(slices.Values(cpus))
	threads := slices.DeleteFunc(slices.Clone(t.CPUs), func(cpu model.Thread) bool { return !has(allowed, cpu.ID) })
	return assemble(threads, t.Zones)
}

func readFS(root fs.FS) (model.Topology, error) {
	s := sysfs{root}
	threads, err := s.threads()
	if err != nil {
		return model.Topology{}, err
	}
	zones, err := s.zones()
	if err != nil {
		return model.Topology{}, err
	}
	for i, cpu := range threads {
		if at := slices.IndexFunc(zones, func(z model.Zone) bool { return has(z.CPUs, cpu.ID) }); at >= 0 {
			threads[i].Zone = zones[at].ID
		} else if len(zones) > 0 {
			threads[i].Zone = model.NoZone
		}
	}
	if len(zones) == 0 {
		zones = []model.Zone{{ID: 0}}
	}
	if len(zones) == 1 && zones[0].Memory == 0 {
		if zones[0].Memory, err = s.memory("proc/meminfo"); err != nil {
			return model.Topology{}, err
		}
	}
	topology := assemble(threads, zones)
	if err := protocol.CheckTopology(&topology); err != nil {
		return model.Topology{}, err
	}
	return topology, nil
}

// assemble fills copies of the zones with the CPUs that name them.
func assemble(threads []model.Thread, zones []model.Zone) model.Topology {
	topology := model.Topology{CPUs: threads}
	for _, z := range zones {
		z.CPUs, z.Sockets, z.Devices = []int{}, []int{}, maps.Clone(z.Devices)
		for _, cpu := range threads {
			if cpu.Zone == z.ID {
				z.CPUs, z.Sockets = append(z.CPUs, cpu.ID), append(z.Sockets, cpu.Socket)
			}
		}
		slices.Sort(z.Sockets)
		z.Sockets = slices.Compact(z.Sockets)
		topology.Zones = append(topology.Zones, z)
	}
	return topology
}

// online returns the CPUs that have a folder, and that neither the machine's list nor their own file calls offline.
func (s sysfs) online() ([]int, error) {
	present, err := s.numbered(cpuDir, "cpu")
	if err != nil {
		return nil, err
	}
	listed, hasList, err := s.cpus(cpuDir, "online")
	if err != nil {
		return nil, err
	}
	var online []int
	for _, id := range present {
		state, _, err := s.text(fmt.Sprintf("%s/cpu%d/online", cpuDir, id))
		if err != nil {
			return nil, err
		}
		if state != "0" && (!hasList || has(listed, id)) {
			online = append(online, id)
		}
	}
	if len(online) == 0 {
		return nil, errNoCPUs
	}
	return online, nil
}

func (s sysfs) threads() ([]model.Thread, error) {
	online, err := s.online()
	if err != nil {
		return nil, err
	}
	var threads []model.Thread
	cores, sockets := numbering{}, numbering{}
	for _, id := range online {
		core, socket, err := s.place(id)
		if err != nil {
			return nil, err
		}
		threads = append(threads, model.Thread{ID: id, Core: cores.of(core), Socket: sockets.of(socket)})
	}
	return threads, nil
}

// place returns names for a CPU's core and socket that its siblings share.
func (s sysfs) place(id int) (core, socket string, err error) {
	dir := fmt.Sprintf("%s/cpu%d/topology", cpuDir, id)
	inCore, _, err := s.cpus(dir, "thread_siblings_list", "thread_siblings", "core_cpus_list", "core_cpus")
	if err != nil {
		return "", "", err
	}
	inSocket, _, err := s.cpus(dir, "core_siblings_list", "core_siblings", "package_cpus_list", "package_cpus")
	if err != nil {
		return "", "", err
	}
	core, socket = protocol.FormatCPUList(inCore), protocol.FormatCPUList(inSocket)
	if socket == "" {
		if socket, _, err = s.text(dir + "/physical_package_id"); err != nil {
			return "", "", err
		}
		socket = "package " + socket
	}
	if core == "" {
		coreID, _, err := s.text(dir + "/core_id")
		if err != nil {
			return "", "", err
		}
		core = "core " + coreID
		if _, known := parseID(coreID); !known {
			core = fmt.Sprint(id)
		}
	}
	return socket + "/" + core, socket, nil
}

// zones returns the zones as sysfs lists them, which may be with CPUs that are offline or absent.
func (s sysfs) zones() ([]model.Zone, error) {
	ids, err := s.numbered(nodeDir, "node")
	if err != nil {
		return nil, err
	}
	zones := make([]model.Zone, len(ids))
	for i, id := range ids {
		dir := fmt.Sprintf("%s/node%d", nodeDir, id)
		zones[i].ID = id
		if zones[i].CPUs, _, err = s.cpus(dir, "cpulist", "cpumap"); err != nil {
			return nil, err
		}
		if zones[i].Memory, err = s.memory(dir + "/meminfo"); err != nil {
			return nil, err
		}
	}
	return zones, nil
}

// numbering gives each name the next number when it is first seen.
type numbering map[string]int

func (n numbering) of(name string) int {
	if _, seen := n[name]; !seen {
		n[name] = len(n)
	}
	return n[name]
}

func has(sorted []int, id int) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}
