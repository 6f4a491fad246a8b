//go:build data

package topology

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

func TestRealMachines(t *testing.T) {
	dir := os.Getenv("MUSTER_TEST_DATA")
	require.DirExists(t, dir, "name the folder of machines with make test-data DATA=FOLDER")
	archives, err := filepath.Glob(filepath.Join(dir, "*.tar.*"))
	require.NoError(t, err)
	require.NotEmpty(t, archives, "%s holds no NAME.tar.gz or NAME.tar.bz2", dir)
	for _, archive := range archives {
		name, _, _ := strings.Cut(filepath.Base(archive), ".tar.")
		t.Run(name, func(t *testing.T) {
			root := unpack(t, archive)
			machine, err := Read(root)
			require.NoError(t, err)
			listing, err := os.ReadFile(filepath.Join(dir, name+".lscpu-p.txt"))
			if os.IsNotExist(err) {
				t.Log("it has no lscpu listing, so it is compared with the kernel's own ids")
				assertAgreesWithKernelIDs(t, root, machine)
				return
			}
			require.NoError(t, err)
			var want, got []string
			for line := range strings.Lines(string(listing)) {
				if row, online := strings.CutSuffix(strings.TrimSpace(line), ",Y"); online {
					want = append(want, row)
				}
			}
			for _, cpu := range machine.CPUs {
				got = append(got, strings.TrimSuffix(fmt.Sprintf("%d,%d,%d,%d", cpu.ID, cpu.Core, cpu.Socket, cpu.Zone), "-1"))
			}
			assert.Equal(t, want, got)
		})
	}
}

// unpack returns the folder that holds sys, which may be one level down.
func unpack(t *testing.T, archive string) string {
	dir := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "tar", "-xf", archive, "-C", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	// Copies of sysfs have read-only folders, which could not be removed.
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o700)
	}))
	if nested, _ := filepath.Glob(filepath.Join(dir, "*", cpuDir)); len(nested) > 0 {
		return strings.TrimSuffix(nested[0], cpuDir)
	}
	return dir
}

func assertAgreesWithKernelIDs(t *testing.T, root string, machine model.Topology) {
	id := func(cpu model.Thread, file string) string {
		text, err := os.ReadFile(filepath.Join(root, cpuDir, fmt.Sprint("cpu", cpu.ID), "topology", file))
		require.NoError(t, err)
		return string(text)
	}
	cores, sockets := numbering{}, numbering{}
	for _, cpu := range machine.CPUs {
		socket := id(cpu, "physical_package_id")
		assert.Equal(t, sockets.of(socket), cpu.Socket)
		assert.Equal(t, cores.of(socket+id(cpu, "core_id")), cpu.Core)
	}
}
