// Package sim replays a trace through the scheduler on a virtual clock. It stands in for the database, the provider
// and the agents, and decides nothing itself: every placement, launch and retirement is the scheduler's.
//
// Read the tasks with package trace, and describe the fleet with a [Setup], from a configured pool or from [Plain].
// Then call [Run] for one replay, or run a [Study] to compare settings. The same input always gives the same result.
//
// Every host boots in the same time, and no launch, host or task fails.
package sim
