package netboot_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

func TestParseMAC(t *testing.T) {
	for _, spelling := range []string{"52:54:00:AB:cd:0f", "52-54-00-ab-cd-0f", "5254.00ab.cd0f", "525400ABCD0F", "52:54:0:ab:cd:f", "01-52-54-00-ab-cd-0f"} {
		mac, err := netboot.ParseMAC(spelling)
		require.NoError(t, err)
		assert.Equal(t, "52:54:00:ab:cd:0f", mac)
	}
	for _, bad := range []string{"", "52:54:00:ab:cd", "52:54:00:ab:cd:0f:00:11", "52:54:00:ab:cd:0g", "52:54:00:ab:cd:0f\n", "${mac}", "ff:ff:ff:ff:ff:ff"} {
		_, err := netboot.ParseMAC(bad)
		assert.ErrorContains(t, err, "not a MAC address", bad)
	}
}

func TestMerge(t *testing.T) {
	pool := &model.Boot{Kernel: "k", Initrds: []string{"a", "b"}, Args: []string{"x=1"}}
	assert.Equal(t, *pool, netboot.Merge(pool, nil))
	assert.Equal(t, *pool, netboot.Merge(nil, pool))
	assert.Equal(t, model.Boot{Kernel: "own", Initrds: pool.Initrds, Args: []string{"x=1", "x=2"}},
		netboot.Merge(pool, &model.Boot{Kernel: "own", Args: []string{"x=2"}}))
	assert.Equal(t, model.Boot{Kernel: "k", Initrds: []string{"c"}, Args: pool.Args}, netboot.Merge(pool, &model.Boot{Initrds: []string{"c"}}))
}

func render(firmware netboot.Firmware, boot model.Boot) (string, error) {
	load := &netboot.Load{Ref: protocol.Ref{Task: "t-1", Attempt: 1}, Boot: boot, Ticket: "ticket"}
	return netboot.Script{Firmware: firmware, Server: "http://muster:7420", Path: "/boot/again", Load: load}.Render()
}

func TestTypedTextIsRefusedOrStaysOneWord(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", "b=1", "http://h/", "\n", "\r", " ", "\t", "$", "${x}", "\\", "'", `"`, "#", ";", "|", "||", "&", "&&", "{", "`", "\x00", "-", "../",
	})
	rapid.Check(t, func(t *rapid.T) {
		firmware := rapid.SampledFrom([]netboot.Firmware{netboot.IPXE, netboot.GRUB}).Draw(t, "firmware")
		boot := model.Boot{Kernel: "k", Initrds: []string{"i"}, Args: []string{"a"}}
		plain, err := render(firmware, boot)
		require.NoError(t, err)
		field := rapid.SampledFrom([]*string{&boot.Kernel, &boot.Initrds[0], &boot.Args[0]}).Draw(t, "field")
		*field = rapid.SampledFrom([]string{"", "a", "http://h/"}).Draw(t, "start") + strings.Join(rapid.SliceOfN(pieces, 0, 3).Draw(t, "text"), "")
		script, err := render(firmware, boot)
		if err != nil {
			return
		}
		require.Len(t, strings.Fields(script), len(strings.Fields(plain)))
		for _, special := range []string{"\n", "\r", "$", "\\", "'", `"`, "#", "|", " && ", " ; ", "{", "`", "\x00", "files/.."} {
			require.Equal(t, strings.Count(plain, special), strings.Count(script, special), "%q in\n%s", special, script)
		}
	})
}

func TestFirmwaresWriteURLsTheirOwnWay(t *testing.T) {
	script, err := render(netboot.GRUB, model.Boot{Kernel: "http://files:8080/k?v=1&w=2"})
	require.NoError(t, err)
	assert.Contains(t, script, "linux '(http,files:8080)/k?v=1&w=2' 'muster.boot=t-1.1'")

	secure := model.Boot{Kernel: "https://files/k"}
	_, err = render(netboot.GRUB, secure)
	require.ErrorContains(t, err, "GRUB cannot load from https://files")
	script, err = render(netboot.IPXE, secure)
	require.NoError(t, err)
	assert.Contains(t, script, " https://files/k ")
}
