package supervisor

import (
	"os"
	"syscall"
	"time"
)

const (
	firstBuffer  = 1 << 10 // most commands print little
	fullBuffer   = 64 << 10
	pipeCapacity = 1 << 20 // the most that an ordinary user can make a pipe hold
)

// copyOutput passes what comes from a pipe to sink. The function it returns collects what the pipe still holds,
// without waiting for its end: a daemon that has left the process group may keep it open for ever.
func copyOutput(pipe *os.File, sink func([]byte)) (finish func()) {
	done := make(chan struct{})
	buffer := make([]byte, firstBuffer)
	go func() {
		defer close(done)
		for {
			n, err := pipe.Read(buffer)
			sink(buffer[:n])
			if err != nil {
				return
			}
			if n == firstBuffer && len(buffer) == firstBuffer {
				buffer = make([]byte, fullBuffer)
			}
		}
	}()
	return func() {
		_ = pipe.SetReadDeadline(time.Now())
		<-done
		if raw, err := pipe.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { drain(int(fd), buffer, sink) })
		}
	}
}

// drain relies on os.Pipe having made the descriptor non-blocking.
func drain(fd int, buffer []byte, sink func([]byte)) {
	for total := 0; total < pipeCapacity; {
		n, err := syscall.Read(fd, buffer)
		if err != nil || n == 0 {
			return
		}
		sink(buffer[:n])
		total += n
	}
}
