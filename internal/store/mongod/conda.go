package mongod

import (
	"bytes"
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// findConda returns the fastest conda client on the PATH.
func findConda() (string, bool) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

func installWithConda(ctx context.Context, conda, prefix string) error {
	return runTool(ctx, conda, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "mongodb="+version)
}

// runTool runs a program to its end, and quotes the end of its output if it fails.
func runTool(ctx context.Context, program string, args ...string) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	tool, err := startChild(cmd)
	if err != nil {
		return err
	}
	<-tool.life.Done()
	switch {
	case cmd.ProcessState.Success():
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	tail := output.String()[max(0, output.Len()-maxQuotedBytes):]
	return errors.Errorf("%s failed (%s): %s", filepath.Base(program), cmd.ProcessState, strings.TrimSpace(strings.ToValidUTF8(tail, "")))
}
