// Package words formats values for people, so that they read the same in the terminal, the dashboard and the
// scheduler's reasons. Use [Span] for every measured duration, and [Printable] for any text that a user wrote.
//
// It reads no clock: pass in the present time where a function needs it.
package words
