package netboot_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/test/boottest"
)

func TestAnotherArchitecturesAgentIsPackedOnceForEachVersion(t *testing.T) {
	dir, labels := t.TempDir(), model.Labels{netboot.ArchLabel: "mips"}
	library := netboot.NewLibrary(dir)
	require.ErrorContains(t, library.Check(labels, model.Boot{}), "muster-linux-mips")

	// Each length needs other padding.
	for _, executable := range []string{"a", "bb", "ccc", "dddd"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "muster-linux-mips"), []byte(executable), 0o644))
		agent, err := library.Agent(labels)
		require.NoError(t, err)
		again, err := library.Agent(labels)
		require.NoError(t, err)
		assert.Same(t, agent, again)
		for _, credential := range []string{"first", "second"} {
			archive, err := agent.Archive(protocol.BootTask{Credential: credential})
			require.NoError(t, err)
			folder, task := boottest.Unpack(t, archive)
			assert.Equal(t, credential, task.Credential)
			assert.Equal(t, executable, boottest.ContentOf(t, filepath.Join(folder, protocol.BootInitName)))
		}
	}
}
