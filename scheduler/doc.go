// Package scheduler makes Muster's decisions. Each function takes a snapshot, with the time in it, and returns a
// plan in which every action and every refusal has a reason. It has no clock and does no I/O, and it never
// modifies its input, but for Observe.
//
// The caller must assume that a plan is stale. It applies an action on a host only if the host still has the
// revision that the action names, and it runs the function again at the plan's Next, or sooner if anything changes.
package scheduler
