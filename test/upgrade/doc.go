// Package upgrade tests the upgrade of a busy installation from the last release, which it builds from git. Run it with
// make test-upgrade. Its API is not promised between releases.
package upgrade
