package sim

// Fact is a named line of a summary.
type Fact struct{ Name, Value string }

// Table is figures that are ready to show.
type Table struct {
	Title   string
	Columns []string
	Rows    [][]string
}
