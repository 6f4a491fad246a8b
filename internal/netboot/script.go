package netboot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

// Seconds before a script asks again.
const (
	waitPause  = 1
	errorPause = 5
)

// Script is the answer to a machine's firmware.
type Script struct {
	Firmware Firmware
	Server   string // the URL at which the machine reaches Muster
	Path     string // where it asks again
	Load     *Load  // nil when it has no task
}

// Load is what a machine boots for an attempt.
type Load struct {
	protocol.Ref
	Boot   model.Boot
	Ticket string
}

// Render checks every word again, so a record that got past submit's checks still cannot add a line.
func (s Script) Render() (string, error) {
	again, err := s.Firmware.locate(s.Server + s.Path)
	if err != nil {
		return "", err
	}
	var files, args []string
	if s.Load != nil {
		if files, args, err = s.words(); err != nil {
			return "", err
		}
	}
	if s.Firmware == GRUB {
		return grubScript(again, files, args), nil
	}
	return ipxeScript(again, files, args), nil
}

// words returns the kernel and then the initrds, and the kernel's arguments.
func (s Script) words() (files, args []string, err error) {
	boot, marker := s.Load.Boot, protocol.BootMarker(s.Load.Ref)
	if err := cmp.Or(spec.CheckBootFile(boot.Kernel), s.Firmware.Check(boot), spec.CheckBootArg(strings.TrimPrefix(marker, protocol.BootMarkerKey))); err != nil {
		return nil, nil, err
	}
	for _, file := range append(Files(boot), s.Server+ArchivePath(s.Load.Ticket)) {
		if !spec.IsURL(file) {
			file = s.Server + FilePath(s.Load.Ticket, file)
		}
		if file, err = s.Firmware.locate(file); err != nil {
			return nil, nil, err
		}
		files = append(files, file)
	}
	// The kernel takes the last of a repeated argument, so the user's override these.
	return files, slices.Concat([]string{marker, "rdinit=/" + protocol.BootFolder + "/" + protocol.BootInitName, "panic=10"}, boot.Args), nil
}

// Check says why the firmware cannot load a boot section.
func (f Firmware) Check(boot model.Boot) error {
	for _, file := range Files(boot) {
		err := spec.CheckBootFile(file)
		if err == nil && spec.IsURL(file) {
			_, err = f.locate(file)
		}
		if err != nil {
			return err
		}
	}
	for _, arg := range boot.Args {
		if err := spec.CheckBootArg(arg); err != nil {
			return err
		}
	}
	return nil
}

// locate writes a URL as one word of the firmware's language.
func (f Firmware) locate(address string) (string, error) {
	if err := spec.CheckBootURL(address); err != nil || f == IPXE {
		return address, err
	}
	rest, plain := strings.CutPrefix(address, "http://")
	host, path, _ := strings.Cut(rest, "/")
	if !plain {
		host, _, _ = strings.Cut(strings.TrimPrefix(address, "https://"), "/")
		return "", errors.Errorf("GRUB cannot load from https://%s: use an http URL, or boot with iPXE", host)
	}
	return fmt.Sprintf("'(http,%s)/%s'", host, path), nil
}

// ipxeScript replaces itself with the next one, so that waiting takes no more memory as it goes on.
func ipxeScript(again string, files, args []string) string {
	lines := []string{"#!ipxe", "imgfree"}
	if len(files) == 0 {
		lines = append(lines, fmt.Sprint("sleep ", waitPause), "goto ask")
	} else {
		// Under UEFI, kernels before 5.7 load only the initrds that their arguments name.
		var names, loads []string
		for i, initrd := range files[1:] {
			names = append(names, fmt.Sprint("initrd=initrd", i))
			loads = append(loads, fmt.Sprintf("initrd --name initrd%d %s || goto failed", i, initrd))
		}
		kernel := fmt.Sprintf("kernel --name kernel %s %s || goto failed", files[0], strings.Join(slices.Concat(names, args), " "))
		lines = slices.Concat(lines, []string{kernel}, loads, []string{"boot kernel || goto failed"})
	}
	lines = append(lines, ":failed", "imgfree", fmt.Sprint("sleep ", errorPause),
		":ask", "chain --replace --autofree --timeout 60000 "+again+" || goto failed")
	return strings.Join(lines, "\n") + "\n"
}

// grubScript cannot replace itself, so the first one loops, and the later ones return to it.
func grubScript(again string, files, args []string) string {
	var lines []string
	if len(files) > 0 {
		lines = []string{
			fmt.Sprintf("if linux %s '%s'; then", files[0], strings.Join(args, "' '")),
			fmt.Sprintf("  if initrd %s; then boot; fi", strings.Join(files[1:], " ")),
			"fi",
			fmt.Sprint("sleep ", errorPause),
		}
	}
	lines = append(lines,
		`if [ -z "$muster_asking" ]; then`,
		"  set muster_asking=yes",
		"  while true; do",
		fmt.Sprint("    sleep ", waitPause),
		"    source "+again,
		"  done",
		"fi")
	return strings.Join(lines, "\n") + "\n"
}
