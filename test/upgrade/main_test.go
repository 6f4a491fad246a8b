//go:build upgrade

package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/store/mongod"
	"github.com/musterfleet/muster/test/program"
)

// releaseCommit is the last release.
const releaseCommit = "7f8ceff"

// programs holds the paths of the last release's muster, this tree's, and mongod.
var programs struct{ release, current, mongod string }

func TestMain(m *testing.M) {
	if err := runSuite(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func runSuite(ctx context.Context, m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "muster-upgrade-")
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { err = cmp.Or(err, os.RemoveAll(dir)) }()
	programs.release, programs.current = filepath.Join(dir, "muster-release"), filepath.Join(dir, "muster")
	if err := buildRelease(ctx, dir); err != nil {
		return err
	}
	if err := program.Build(ctx, program.Muster, programs.current); err != nil {
		return err
	}
	if programs.mongod, err = mongod.Find(ctx, func(line string) { fmt.Fprintln(os.Stderr, line) }); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("some tests failed")
	}
	return nil
}

func buildRelease(ctx context.Context, dir string) error {
	run := func(folder, name string, args ...string) error {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Dir, cmd.Env = folder, append(os.Environ(), "CGO_ENABLED=0")
		output, err := cmd.CombinedOutput()
		return errors.Wrapf(err, "%s %s: %s", name, args[0], output)
	}
	archive := filepath.Join(dir, "release.tar")
	if err := run("../..", "git", "archive", "--prefix=source/", "--output", archive, releaseCommit); err != nil {
		return errors.Wrapf(err, "this test needs git, and a clone that has commit %s (in a shallow one, run git fetch --unshallow)", releaseCommit)
	}
	if err := run(dir, "tar", "-xf", archive); err != nil {
		return err
	}
	return run(filepath.Join(dir, "source"), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs.release, "./"+program.Muster)
}
