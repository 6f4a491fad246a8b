package metrics_test

import (
	_ "github.com/musterfleet/muster/cloud/exec"
	_ "github.com/musterfleet/muster/cloud/local"
)
