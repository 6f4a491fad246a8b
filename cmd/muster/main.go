// Command muster runs a CI or batch fleet: it is the server, the worker, the agent and the client in one.
package main

import (
	"os"

	"github.com/musterfleet/muster/cmd/muster/internal/cli"
)

func main() { os.Exit(cli.Main()) }
