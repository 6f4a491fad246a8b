//go:build vm

package vm

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const needed = "these tests need Debian on amd64 with: apt-get install qemu-system-x86 ipxe-qemu cpio busybox-static"

// debian is a folder into which Debian's kernel and GRUB are unpacked. Nothing is installed.
type debian string

func fetchDebian(t testing.TB) debian {
	t.Helper()
	for _, tool := range []string{"qemu-system-x86_64", "cpio", "busybox", "apt-get", "dpkg-deb"} {
		_, err := exec.LookPath(tool)
		require.NoError(t, err, needed)
	}
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	cache = filepath.Join(cache, "muster")
	root := filepath.Join(cache, "vmtest")
	if _, err := os.Stat(root); err == nil {
		return debian(root)
	}
	require.NoError(t, os.MkdirAll(cache, 0o755))
	draft, err := os.MkdirTemp(cache, "vmtest-")
	require.NoError(t, err)
	defer os.RemoveAll(draft)

	kernel := regexp.MustCompile(`linux-image-\d\S+`).FindString(run(t, draft, "apt-cache", "depends", "linux-image-amd64"))
	require.NotEmpty(t, kernel, "apt knows no kernel: run apt-get update")
	run(t, draft, "apt-get", "download", kernel, "grub-common", "grub-pc-bin")
	packages, err := filepath.Glob(filepath.Join(draft, "*.deb"))
	require.NoError(t, err)
	for _, file := range packages {
		run(t, draft, "dpkg-deb", "--extract", file, "root")
	}
	require.NoError(t, os.Rename(filepath.Join(draft, "root"), root))
	return debian(root)
}

func (d debian) path(name string) string { return filepath.Join(string(d), name) }

// find returns the one file that matches.
func (d debian) find(t testing.TB, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(d.path(pattern))
	require.NoError(t, err)
	require.Len(t, found, 1, "looking for %s: remove %s to fetch it afresh", pattern, d)
	return found[0]
}

// initrd packs a small system: BusyBox, the network card's driver, and the extra files.
func (d debian) initrd(t testing.TB, file string, extra map[string][]byte) {
	t.Helper()
	root := t.TempDir()
	busybox, err := exec.LookPath("busybox")
	require.NoError(t, err)
	write(t, filepath.Join(root, "bin/busybox"), read(t, busybox))
	for applet := range strings.FieldsSeq(run(t, root, busybox, "--list")) {
		if applet != "busybox" {
			require.NoError(t, os.Symlink("busybox", filepath.Join(root, "bin", applet)))
		}
	}
	version := strings.TrimPrefix(filepath.Base(d.find(t, "boot/vmlinuz-*")), "vmlinuz-")
	modules := "lib/modules"
	if _, err := os.Stat(d.path(modules)); err != nil {
		modules = "usr/lib/modules"
	}
	driver := d.find(t, modules+"/*/kernel/drivers/net/ethernet/intel/e1000/e1000.ko*")
	write(t, filepath.Join(root, "lib/modules", version, filepath.Base(driver)), read(t, driver))
	run(t, root, busybox, "depmod", "-b", root, version)
	for name, content := range extra {
		require.NoError(t, os.RemoveAll(filepath.Join(root, name))) // or a link would be followed
		write(t, filepath.Join(root, name), content)
	}
	require.NoError(t, os.Chmod(root, 0o755))
	run(t, root, "sh", "-c", `find . | cpio --quiet --create --format=newc --owner=0:0 >"$0"`, file)
}

// grub makes a PXE image that reads grub.cfg from the TFTP server.
func (d debian) grub(t testing.TB, file string) {
	t.Helper()
	config := filepath.Join(t.TempDir(), "early.cfg")
	write(t, config, []byte("serial\nterminal_output serial\n"))
	run(t, "", d.path("usr/bin/grub-mkimage"), "--directory", d.path("usr/lib/grub/i386-pc"), "--format", "i386-pc-pxe",
		"--prefix", "(pxe)/", "--config", config, "--output", file,
		"pxe", "tftp", "http", "normal", "configfile", "linux", "boot", "sleep", "test", "true", "serial", "terminal")
}

func run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s\n%s", program, output, needed)
	return string(output)
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func write(t testing.TB, path string, content []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o755))
}
