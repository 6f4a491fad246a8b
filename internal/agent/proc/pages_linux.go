package proc

import (
	"debug/elf"
	"os"

	"golang.org/x/sys/unix"
)

// ReleaseProgramPages unmaps the pages of this program's code and constants. Starting up touches some 30 MiB of them, mostly
// in the server's libraries, which an agent never needs again. Those that it does need come back as they are used.
func ReleaseProgramPages() {
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer func() { _ = program.Close() }()
	// Only in a program that is loaded where it was linked are these addresses true, and these pages never written.
	if program.Type != elf.ET_EXEC {
		return
	}
	page := uint64(os.Getpagesize())
	for _, segment := range program.Progs {
		start, end := (segment.Vaddr+page-1)/page*page, (segment.Vaddr+segment.Filesz)/page*page
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == 0 && end > start {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED)
		}
	}
}
