package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	_ "github.com/musterfleet/muster/internal/cli" // so that a change to the binary voids cached test results
	"github.com/musterfleet/muster/internal/mongod"
)

// suite is what the tests share.
var suite struct {
	dir, binary, mongod string

	start    sync.Once
	fleet    *fleet
	startErr error
}

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	// These tests mostly wait, so more of them can run at once than there are CPUs. -parallel overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		return errors.WithStack(err)
	}
	if suite.dir, err = os.MkdirTemp("", "muster-e2e-"); err != nil {
		return errors.WithStack(err)
	}
	defer func() { err = cmp.Or(err, os.RemoveAll(suite.dir)) }()
	if suite.mongod, err = mongod.Find(context.Background(), func(line string) { fmt.Fprintln(os.Stderr, line) }); err != nil {
		return err
	}
	suite.binary = filepath.Join(suite.dir, "muster")
	build := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-o", suite.binary, "../../cmd/muster")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return errors.Wrapf(err, "building muster: %s", output)
	}
	status := m.Run()
	if err := closeSharedFleet(status != 0); err != nil || status == 0 {
		return err
	}
	return errors.New("some tests failed")
}

func sharedFleet(t *testing.T) *fleet {
	t.Helper()
	suite.start.Do(func() {
		suite.fleet = fleetIn(filepath.Join(suite.dir, "shared"))
		suite.startErr = suite.fleet.serve()
	})
	require.NoError(t, suite.startErr)
	return suite.fleet
}

func closeSharedFleet(showLog bool) error {
	if suite.fleet == nil || suite.fleet.server == nil {
		return nil
	}
	err := suite.fleet.close()
	if showLog {
		fmt.Fprintf(os.Stderr, "the shared server's log:\n%s", suite.fleet.server.stderr.String())
	}
	if warnings := suite.fleet.server.warnings(); warnings != "" {
		return errors.Errorf("a healthy server logged warnings:\n%s", warnings)
	}
	return err
}
