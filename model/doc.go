// Package model holds the records of a Muster fleet (pools, hosts, tasks, jobs and events) as the REST API
// carries them. It does no I/O.
//
// Later releases may add fields and states, so build values with named fields and allow for states you do not know.
package model
