package topology

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"

	"github.com/musterfleet/muster/model"
)

// tree makes a machine of "path=content" entries with semicolons between them. Paths are under sys/devices/system,
// unless they start with a slash.
func tree(description string) fstest.MapFS {
	files := fstest.MapFS{}
	for entry := range strings.SplitSeq(description, ";") {
		name, content, _ := strings.Cut(strings.TrimSpace(entry), "=")
		name, fromRoot := strings.CutPrefix(name, "/")
		if !fromRoot {
			name = "sys/devices/system/" + name
		}
		if fs.ValidPath(name) {
			files[name] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
	}
	return files
}

// outline writes each CPU as id:core/socket/zone, and each zone as id[sockets][CPUs]memory.
func outline(t model.Topology) string {
	var parts []string
	for _, cpu := range t.CPUs {
		parts = append(parts, fmt.Sprintf("%d:%d/%d/%d", cpu.ID, cpu.Core, cpu.Socket, cpu.Zone))
	}
	for _, z := range t.Zones {
		parts = append(parts, fmt.Sprintf("z%d%v%v%dK", z.ID, z.Sockets, z.CPUs, z.Memory/model.KiB))
	}
	return strings.Join(parts, " ")
}

const threeCPUs = "cpu/cpu0/uevent; cpu/cpu1/online=1; cpu/cpu2/online=1; cpu/cpufreq/boost; "

var machines = map[string]struct{ files, want string }{
	"no NUMA folder": {
		threeCPUs + "/proc/meminfo=MemTotal:   64 kB\nMemFree: 1 kB",
		"0:0/0/0 1:1/0/0 2:2/0/0 z0[0][0 1 2]64K",
	},
	"offline by the machine's list, or by their own file": {
		threeCPUs + "cpu/cpu3/online=0; cpu/online=0,2-3; node/node0/cpulist=0-3",
		"0:0/0/0 2:1/0/0 z0[0][0 2]0K",
	},
	"lists that name absent CPUs": {
		threeCPUs + "cpu/online=0-7; node/node0/cpulist=0-63; cpu/cpu0/topology/thread_siblings_list=0,40",
		"0:0/0/0 1:1/0/0 2:2/0/0 z0[0][0 1 2]0K",
	},
	"only masks, and sparse ids": {
		"cpu/cpu2/topology/thread_siblings=2,00000004; cpu/cpu33/topology/thread_siblings=2,00000004; cpu/cpu10/online=1; " +
			"node/node9/cpumap=2,00000004; node/node72/cpumap=0,00000400",
		"2:0/0/9 10:1/0/72 33:0/0/9 z9[0][2 33]0K z72[0][10]0K",
	},
	"zones without CPUs or memory, and a CPU in none": {
		threeCPUs + "node/node0/cpulist=0-1; node/node0/meminfo=Node 0 MemTotal: 0 kB; node/node1/cpulist; node/node1/meminfo=Node 1 MemTotal: 8 kB",
		"0:0/0/0 1:1/0/0 2:2/0/-1 z0[0][0 1]0K z1[][]8K",
	},
	"a CPU that two zones list": {
		threeCPUs + "node/node0/cpulist=0-1; node/node1/cpulist=1-2",
		"0:0/0/0 1:1/0/0 2:2/0/1 z0[0][0 1]0K z1[0][2]0K",
	},
	"a zone over two sockets whose core ids repeat": {
		"cpu/cpu0/topology/physical_package_id=1; cpu/cpu0/topology/core_id=8; cpu/cpu1/topology/physical_package_id=0; " +
			"cpu/cpu1/topology/core_id=8; cpu/cpu2/topology/physical_package_id=1; cpu/cpu2/topology/core_id=8",
		"0:0/0/0 1:1/1/0 2:0/0/0 z0[0 1][0 1 2]0K",
	},
	"siblings outrank ids": {
		"cpu/cpu0/topology/core_id=0; cpu/cpu0/topology/core_cpus_list=0; cpu/cpu0/topology/core_siblings=3; " +
			"cpu/cpu1/topology/core_id=0; cpu/cpu1/topology/core_cpus_list=1; cpu/cpu1/topology/core_siblings_list=0-1",
		"0:0/0/0 1:1/0/0 z0[0][0 1]0K",
	},
}

func TestMachines(t *testing.T) {
	for name, machine := range machines {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, tree(machine.files)))
			got, err := Read(dir)
			require.NoError(t, err)
			assert.Equal(t, machine.want, outline(got))
		})
	}
}

func TestDamagedFilesAreNamed(t *testing.T) {
	for files, want := range map[string]string{
		"cpu/cpu0/online=0":                                   "no online CPU",
		threeCPUs + "cpu/online=0-4294967295":                 "cpu/online: ",
		threeCPUs + "node/node0/cpumap=xyz":                   "node0/cpumap: ",
		threeCPUs + "node/node0/meminfo=Node 0 MemTotal: -kB": "node0/meminfo: ",
	} {
		_, err := readFS(tree(files))
		assert.ErrorContains(t, err, want)
	}
}

func TestThisMachine(t *testing.T) {
	got, err := Read("")
	require.NoError(t, err)
	assert.NoError(t, protocol.CheckTopology(&got))
	assert.GreaterOrEqual(t, len(got.CPUs), runtime.NumCPU())
	single := SingleZone(nil)
	assert.NoError(t, protocol.CheckTopology(&single))
	assert.Len(t, single.Zones[0].CPUs, runtime.NumCPU())
	assert.Positive(t, single.Zones[0].Memory)
}

func TestRestrictKeepsZonesAndLeavesItsInputAlone(t *testing.T) {
	whole, err := readFS(tree(threeCPUs + "node/node0/cpulist=0-1; node/node1/cpulist=2; node/node1/meminfo=Node 1 MemTotal: 8 kB"))
	require.NoError(t, err)
	before := outline(whole)
	assert.Equal(t, "1:1/0/0 z0[0][1]0K z1[][]8K", outline(Restrict(whole, []int{99, 1})))
	assert.Equal(t, before, outline(whole))
}

func FuzzSysfs(f *testing.F) {
	for _, machine := range machines {
		f.Add(machine.files)
	}
	f.Fuzz(func(t *testing.T, files string) {
		got, err := readFS(tree(files))
		if err != nil {
			require.Regexp(t, "sys|proc/|CPU|zone", err.Error())
			require.Less(t, len(err.Error()), 1000)
			return
		}
		require.NotEmpty(t, got.CPUs)
		require.NotEmpty(t, got.Zones)
		require.NoError(t, protocol.CheckTopology(&got))
		require.NoError(t, protocol.CheckTopology(new(Restrict(got, []int{0, 2}))))
	})
}
