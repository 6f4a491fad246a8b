// Package chaos runs a whole installation on loopback under faults drawn from a seed, and judges it by what its tasks
// wrote and by its provider's books. Its tests have the build tag chaos; docs/faults.md describes them.
package chaos
