package logging

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/mongodb/grip/level"
)

// fromAmboy recognises Amboy's messages by the fields that only it uses, or by
// their text when they have none.
func (e *entry) fromAmboy() bool {
	return strings.HasPrefix(e.text("service"), "amboy.") ||
		e.has("queue_id") || e.has("driver_id") || e.has("driver_type") ||
		strings.HasPrefix(e.message, "creating new remote job queue") ||
		strings.HasPrefix(e.message, "starting queue job server")
}

// quietAmboy moves what needs nobody's attention to the debug level.
func (e *entry) quietAmboy() {
	if e.message == "" && e.has("job_type") {
		e.describeJobOutcome()
	}
	routine := e.priority < level.Warning
	// Amboy counts the time spent waiting on an empty queue as dispatching.
	falseAlarm := e.message == "slow job dispatching operation"
	// Amboy flattens errors into text, so errors.Is cannot tell.
	shuttingDown := strings.Contains(e.text(errorField), context.Canceled.Error())
	if routine || falseAlarm || shuttingDown {
		e.priority = level.Debug
	}
}

func (e *entry) describeJobOutcome() {
	e.message = "job finished"
	if e.has(errorField) {
		e.message = "job failed"
	}
	// This is Amboy's pool of workers, which a reader would take for a pool of hosts.
	delete(e.fields, "pool")
	// This repeats the other fields at length.
	delete(e.fields, "stat")
}

// amboyIdentity is like identity, but leaves out what differs between repeats of one error: timings, the worker, and
// the connection numbers in the driver's errors.
func (e *entry) amboyIdentity() string {
	cause := strings.Join(strings.FieldsFunc(e.text(errorField), unicode.IsDigit), "#")
	return fmt.Sprintln(e.priority, e.message, e.text("operation"), e.text("job_id"), cause)
}
