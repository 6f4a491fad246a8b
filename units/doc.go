// Package units holds Muster's background jobs, one file and one registered Amboy type each. Every job loads a
// snapshot, has the scheduler decide, and applies the plan through the fleet. Any of them may run twice, or late.
//
// To add a job, write its file and add its register function to Open. Its API is not promised between releases.
package units
