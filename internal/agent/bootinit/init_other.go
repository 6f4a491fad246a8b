//go:build !linux

package bootinit

import (
	"context"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
)

var errNotLinux = errors.New("only Linux boots from the network")

func mountProc()                                                 {}
func runAsInit(context.Context, protocol.BootTask, string) error { return errNotLinux }
func reboot() error                                              { return errNotLinux }
