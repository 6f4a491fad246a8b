//go:build chaos

package chaos

import (
	"net"
	"strings"
	"sync"

	"github.com/pkg/errors"
)

// link is one machine's network: a loopback proxy to each server. While it is cut nothing passes and nothing is
// refused, as when packets are dropped, and what was sent meanwhile arrives late.
type link struct {
	cut       sync.RWMutex
	listeners []net.Listener
}

// to returns the URL at which the machine reaches a server.
func (l *link) to(server string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", errors.WithStack(err)
	}
	l.listeners = append(l.listeners, listener)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.join(near, strings.TrimPrefix(server, "http://"))
		}
	}()
	return "http://" + listener.Addr().String(), nil
}

func (l *link) join(near net.Conn, address string) {
	defer near.Close()
	l.awaitRepair()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go l.pass(near, far)
	l.pass(far, near)
}

func (l *link) pass(to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 16<<10)
	for {
		n, readErr := from.Read(buffer)
		l.awaitRepair()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

func (l *link) awaitRepair() {
	l.cut.RLock()
	defer l.cut.RUnlock()
}

func (l *link) close() {
	for _, listener := range l.listeners {
		_ = listener.Close()
	}
}
