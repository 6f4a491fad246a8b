package report

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/sim"
)

//go:embed report.html
var layout string

// Page is what a report shows. All its text is escaped.
type Page struct {
	Title    string
	Facts    []Fact
	Tables   []Table
	Findings *sim.Findings
}

// Fact is a named line of the summary.
type Fact struct{ Name, Value string }

// Table is figures that are ready to show. The first column names the row.
type Table struct {
	Title   string
	Columns []string
	Rows    [][]string
}

// Write writes the page.
func Write(w io.Writer, page Page) error {
	parsed, err := template.New("report").Parse(layout)
	if err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(parsed.Execute(w, struct {
		Page
		Charts []*chart
	}{page, []*chart{tradeOff(page.Findings), fleetOverTime(page.Findings.Result), queueOverTime(page.Findings.Result)}}))
}
