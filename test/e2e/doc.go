// Package e2e tests the built muster binary as its users run it, with real MongoDB, agents and tasks.
//
// Most tests call sharedFleet and work in a pool of their own, so that they can run in parallel. A test that stops,
// pauses or reconfigures the server calls newFleet instead. The shared server must log no warning, whatever the
// tests on it do.
package e2e
