// Package explain writes the answers of `muster why`, and the reason shown beside a queued task. It asks the
// scheduler the same questions that the jobs and dispatch ask, and changes nothing.
//
// For a pool, a host or a queued task, load the pool's snapshot into an [Input], call scheduler.Observe on it, and
// call [WhyPool], [WhyHost] or [WhyQueued]. For a task in any other state, call [WhyBlocked], [WhyOnHost] or
// [WhyEnded]. Each returns whole sentences, the main reason first, with advice where a setting or a command would
// change the outcome. [QueuedReason] is a cheaper, one-line answer for listings.
//
// Its API is not promised between releases.
package explain
