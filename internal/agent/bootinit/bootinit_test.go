package bootinit

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/musterfleet/muster/internal/protocol"
)

func TestOnlyThisAttemptsMarkerAllowsAReboot(t *testing.T) {
	ref := protocol.Ref{Task: "t-1", Attempt: 1}
	assert.True(t, bootedFor("quiet muster.boot=t-1.1\n", ref))
	for _, commandLine := range []string{"", "root=/dev/sda1 quiet", "muster.boot=t-1.12", "muster.boot=t-2.1", "x=muster.boot=t-1.1"} {
		assert.False(t, bootedFor(commandLine, ref), commandLine)
	}
}
