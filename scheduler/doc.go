// Package scheduler makes Muster's decisions. Each function takes a snapshot, which includes the time, and returns a
// plan with a reason for every action and every refusal. It reads no clock, does no I/O and knows no provider. Only
// [Observe] modifies its input.
//
//   - [Allocate] decides which hosts a pool orders, and whether to draw it down.
//   - [Drawdown] decides which hosts to retire.
//   - [Dispatch] places queued tasks on hosts, and [Admit] rechecks one placement.
//   - [Overflow] finds the tasks of a static pool that should go to the cloud.
//   - [Remap] works out the runtime parameters of a host's tasks.
//   - [IdleSubmit] gives idle work to machines that have none.
//   - [Reconcile] finds lost hosts, failed boots and leaked machines.
//
// To use one:
//
//  1. Load its input. For a [Snapshot], fill Image and Locations from the pool's provider, and call Observe.
//  2. Call the function.
//  3. Apply the plan, assuming that it is stale: act on a host only if it still has the revision in its [Verdict].
//  4. Run it again at the plan's Next, or sooner if anything changes.
//
// Package forecast holds what the forecast policy learns, package numa chooses zones and cores, and package explain
// answers `muster why`.
//
// Its API is not promised between releases.
package scheduler
