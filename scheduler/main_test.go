package scheduler_test

import (
	"flag"
	"os"
	"testing"
)

// TestMain gives the property tests the same cases at every run. -rapid.seed chooses others.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
