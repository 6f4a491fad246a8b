package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/internal/words"
)

func addJSONFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

func wantsJSON(cmd *cobra.Command) bool {
	on, err := cmd.Flags().GetBool("json")
	return err == nil && on
}

// show prints a value as JSON if that was asked for, and otherwise as describe lays it out.
func show[T any](cmd *cobra.Command, value T, describe func(*page, T)) error {
	if wantsJSON(cmd) {
		return writeJSON(cmd.OutOrStdout(), value)
	}
	out := newPage(cmd.OutOrStdout())
	describe(out, value)
	return out.flush()
}

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return errors.Wrap(encoder.Encode(value), "printing")
}

// notef tells the user something on standard error.
func notef(cmd *cobra.Command, format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		cmd.PrintErrln(words.Printable(strings.ReplaceAll(line, "\t", "  ")))
	}
}

// page lays out text for people. It escapes everything that it is given, since most of that came from some user.
type page struct {
	buffer  *bufio.Writer
	columns *tabwriter.Writer
}

func newPage(w io.Writer) *page {
	buffer := bufio.NewWriter(w)
	return &page{buffer, tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)}
}

// row aligns its cells with those of the rows next to it. An empty cell shows as a dash.
func (p *page) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(words.Printable(cell), "-")
	}
	_, _ = io.WriteString(p.columns, strings.Join(shown, "\t")+"\n") // flush reports it
}

// field prints a named value, unless it is empty.
func (p *page) field(name, value string) {
	if value != "" {
		p.row(name+":", value)
	}
}

func (p *page) linef(format string, args ...any) {
	_, _ = io.WriteString(p.columns, words.Printable(fmt.Sprintf(format, args...))+"\n")
}

// heading starts a table below what has been printed.
func (p *page) heading(cells ...string) {
	p.linef("")
	p.row(cells...)
}

func (p *page) flush() error {
	return errors.Wrap(cmp.Or(p.columns.Flush(), p.buffer.Flush()), "printing")
}

// unlessZero is empty for a setting that is not set.
func unlessZero[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprint(value)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}
