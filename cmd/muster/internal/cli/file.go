package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/internal/spec"
)

// readFile parses the named file, or standard input for "-".
func readFile[T any](cmd *cobra.Command, name string, parse func(string, io.Reader) (T, *spec.Source, error)) (T, *spec.Source, error) {
	var input io.Reader
	if name == "-" {
		name, input = "stdin", interruptible(cmd.Context(), cmd.InOrStdin())
	} else {
		file, err := os.Open(name)
		if err != nil {
			var none T
			return none, nil, withStatus(exitBadInput, err)
		}
		defer func() { _ = file.Close() }()
		input = file
	}
	value, source, err := parse(name, input)
	return value, source, withStatus(exitBadInput, err)
}

// interruptible lets Ctrl-C end a read from a terminal, which a context alone does not.
func interruptible(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}

// locate puts the file and line on each field that the server refused.
func locate(err error, source *spec.Source) error {
	var refusal *client.Error
	if !errors.As(err, &refusal) || len(refusal.Problems) == 0 {
		return err
	}
	problems := make(spec.Problems, len(refusal.Problems))
	for i, problem := range refusal.Problems {
		problems[i] = spec.Problem{Path: strings.TrimPrefix(problem.Location, "body."), Message: problem.Message}
	}
	return withStatus(refusalStatus(refusal), source.Locate(problems))
}
