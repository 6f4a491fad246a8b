//go:build vm

package vm

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/test/boottest"
)

// Port 80 of serverInGuest is forwarded to the server on loopback. GRUB 2.06 does not reach host:port.
const serverInGuest = "10.0.2.100"

// Lab is a server whose boot folder holds Debian's kernel.
type Lab struct {
	*boottest.Muster
	debian   debian
	machines atomic.Int32
}

// NewLab starts a server that lasts as long as the test.
func NewLab(t testing.TB) *Lab {
	t.Helper()
	lab := &Lab{debian: fetchDebian(t)}
	var err error
	lab.Muster, err = boottest.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(lab.Close)
	require.NoError(t, os.Symlink(lab.debian.find(t, "boot/vmlinuz-*"), filepath.Join(lab.BootDir, "vmlinuz")))
	return lab
}

// Guest describes an emulated machine. Its zero value has one CPU, 512 MiB and iPXE.
type Guest struct {
	CPUs       int
	Topology   string // the rest of QEMU's -smp, such as sockets=2,cores=2,threads=2
	Memory     model.Bytes
	QEMUArgs   []string // such as -object memory-backend-ram,... and -numa node,...
	KernelArgs []string
	Files      map[string][]byte // added to its BusyBox system, executable, by path
	Firmware   netboot.Firmware
	Pool       func(*model.Pool) // changes the settings of its pool
}

// Machine is a guest, alone in a pool of its own. It reboots after each task, as a real one does.
type Machine struct {
	model.RegisteredHost
	lab     *Lab
	console string
}

// Register adds a guest's pool and host, and leaves it switched off.
func (l *Lab) Register(t testing.TB, guest Guest) *Machine {
	t.Helper()
	number := l.machines.Add(1)
	pool := model.NewPool(fmt.Sprint("vm", number), model.ProviderStatic)
	pool.Boot = &model.Boot{
		Kernel: "vmlinuz", Initrds: []string{pool.Name + ".cpio"}, Args: append([]string{"console=ttyS0", "quiet"}, guest.KernelArgs...),
	}
	l.debian.initrd(t, filepath.Join(l.BootDir, pool.Boot.Initrds[0]), guest.Files)
	if guest.Pool != nil {
		guest.Pool(&pool)
	}
	l.ApplyPool(t, pool)
	registered, err := l.RegisterHost(t.Context(), model.HostRegistration{
		Name: pool.Name, MAC: fmt.Sprintf("52:54:00:00:00:%02x", number), Pools: []string{pool.Name},
		Capacity: model.Resources{CPUs: model.CPU(cmp.Or(guest.CPUs, 1)) * model.Core, Memory: cmp.Or(guest.Memory, 512*model.MiB)},
	})
	require.NoError(t, err)
	return &Machine{RegisteredHost: registered, lab: l, console: filepath.Join(t.TempDir(), "console")}
}

// Boot registers a guest and switches it on, until the test ends. A test that fails shows the console.
func (l *Lab) Boot(t testing.TB, guest Guest) *Machine {
	t.Helper()
	m := l.Register(t, guest)
	capacity := m.Host.Capacity
	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64", append([]string{
		"-accel", "tcg", "-nodefaults", "-display", "none", "-serial", "file:" + m.console, "-boot", "order=n",
		"-smp", strings.TrimSuffix(fmt.Sprintf("%d,%s", capacity.CPUs/model.Core, guest.Topology), ","),
		"-m", strconv.FormatInt(int64(capacity.Memory/model.MiB), 10),
		"-netdev", m.network(t, guest.Firmware), "-device", "e1000,netdev=net,mac=" + m.Host.MAC,
	}, guest.QEMUArgs...)...)
	var complaints strings.Builder
	qemu.Stderr = &complaints
	require.NoError(t, qemu.Start())
	t.Cleanup(func() {
		_ = qemu.Wait() // the test's context has killed it
		if t.Failed() {
			t.Logf("QEMU:\n%s\nconsole:\n%s", &complaints, m.Console())
		}
	})
	return m
}

// network forwards through a command, because QEMU's direct forwarding carries only one connection.
func (m *Machine) network(t testing.TB, firmware netboot.Firmware) string {
	_, port, _ := strings.Cut(strings.TrimPrefix(m.lab.URL, "http://"), ":")
	network := fmt.Sprintf("user,id=net,restrict=on,ipv6=off,guestfwd=tcp:%s:80-cmd:busybox nc 127.0.0.1 %s", serverInGuest, port)
	if firmware != netboot.GRUB {
		return network + ",bootfile=http://" + serverInGuest + strings.TrimPrefix(m.IPXEURL, m.lab.URL)
	}
	tftp := t.TempDir()
	write(t, filepath.Join(tftp, "grub.cfg"), fmt.Appendf(nil, "while true; do\n  source '(http,%s)%s'\n  sleep 5\ndone\n",
		serverInGuest, strings.TrimPrefix(m.GRUBURL, m.lab.URL)))
	m.lab.debian.grub(t, filepath.Join(tftp, "grub.pxe"))
	return network + ",tftp=" + tftp + ",bootfile=grub.pxe"
}

// Console returns what the guest has written to its serial port.
func (m *Machine) Console() string {
	content, _ := os.ReadFile(m.console) // QEMU may not have made it yet
	return string(content)
}

// Run has the machine run a task, and returns the task once it has ended, with its output.
func (m *Machine) Run(t testing.TB, task model.TaskSpec) (model.Task, string) {
	t.Helper()
	return m.lab.Await(t, m.lab.SubmitOne(t, m.Host.Pool, task))
}

// AwaitWaiting returns once the machine's firmware is asking for work.
func (m *Machine) AwaitWaiting(t testing.TB) {
	t.Helper()
	boottest.Eventually(t, "the machine asks for a script", func() bool {
		host, err := m.lab.Host(t.Context(), m.Host.ID)
		require.NoError(t, err)
		return host.State == model.HostRunning && len(host.Work) == 0
	})
}
