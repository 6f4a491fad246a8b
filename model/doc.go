// Package model holds the records of a Muster fleet (pools, hosts, tasks, jobs and events) as the REST API
// carries them. It does no I/O.
//
// In later releases structs gain fields, and enumerations such as states, outcomes and job types gain values. So build
// structs with named fields, do not rely on their being comparable, and give each switch a default.
//
// The bson tags are the server's own, and no interface.
package model
