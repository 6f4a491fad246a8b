package trace

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

// The fields of the Standard Workload Format that are used, counted from 0. In each, -1 means unknown.
const (
	swfJob                 = 0
	swfSubmit              = 1
	swfRun                 = 3
	swfProcessors          = 4
	swfRequestedProcessors = 7
	swfStatus              = 10
	swfUser                = 11
	swfExecutable          = 13
	swfFields              = 18

	// Statuses from 2 to 4 mark the pieces of a job that was swapped out, which also has a line for the whole.
	swfFirstPartial, swfLastPartial = 2, 4
	swfCancelled                    = 5
)

func isSWFComment(line string) bool { return line == "" || line[0] == ';' || line[0] == '#' }

// looksLikeSWF looks for a full line of numbers, with no CSV header before it.
func looksLikeSWF(text string) bool {
	const mostOtherLines = 5
	others := 0
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); isSWFComment(line) {
			continue
		}
		if fields := strings.Fields(line); len(fields) >= swfFields && !math.IsNaN(swfNumber(fields[swfJob])+swfNumber(fields[swfRun])) {
			return true
		}
		if others++; others > mostOtherLines || len(line) <= maxHeaderBytes && parseHeader(line, '\t').complete() {
			break
		}
	}
	return false
}

func (c *collector) readSWF(text string) error {
	origin, number := time.Unix(0, 0), 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); isSWFComment(line) {
			key, value, _ := strings.Cut(strings.TrimLeft(line, ";# \t"), ":")
			if start := swfNumber(strings.TrimSpace(value)); strings.EqualFold(key, "UnixStartTime") && start >= 0 {
				origin = time.Unix(0, 0).Add(scale(math.Floor(start), time.Second)).Round(time.Second)
			}
			continue
		}
		fields := strings.Fields(line)
		task, err := swfTask(fields, origin)
		if err := c.add(place{"line", number}, strings.TrimPrefix(fields[swfJob], "-1"), task, err); err != nil {
			return err
		}
	}
	if origin.Unix() == 0 {
		c.note("there is no UnixStartTime, so the start of the trace is put at 1970-01-01 00:00 UTC")
	}
	return nil
}

func swfTask(fields []string, origin time.Time) (Task, error) {
	if len(fields) < swfFields {
		return Task{}, tooFewFields
	}
	submit, run, status := swfNumber(fields[swfSubmit]), swfNumber(fields[swfRun]), swfNumber(fields[swfStatus])
	processors := swfNumber(fields[swfProcessors])
	if processors <= 0 {
		processors = max(0, swfNumber(fields[swfRequestedProcessors]))
	}
	switch {
	case math.IsNaN(submit):
		return Task{}, unreadableTime
	case math.IsNaN(run):
		return Task{}, unreadableRun
	case math.IsNaN(processors) || processors > maxCPUs:
		return Task{}, unreadableCPUs
	case swfFirstPartial <= status && status <= swfLastPartial:
		return Task{}, partOfJob
	case submit == -1:
		return Task{}, noSubmitTime
	case submit < 0:
		return Task{}, negativeTime
	case run == -1 && status == swfCancelled:
		return Task{}, neverStarted
	case run == -1:
		return Task{}, noRunTime
	}
	submitted, err := checkTime(origin.Add(scale(submit, time.Second)))
	user, executable := swfLabel("u", fields[swfUser]), swfLabel("e", fields[swfExecutable])
	name := cmp.Or(user, executable)
	if user != "" && executable != "" {
		name = user + "-" + executable
	}
	return Task{
		Submitted: submitted, Duration: scale(run, time.Second), Name: name, User: user,
		Resources: model.Resources{CPUs: model.CPU(processors * float64(model.Core))},
	}, err
}

// swfNumber returns NaN for a field that is no finite number.
func swfNumber(field string) float64 {
	value, err := strconv.ParseFloat(field, 64)
	if err != nil || math.IsInf(value, 0) {
		return math.NaN()
	}
	return value
}

func swfLabel(prefix, field string) string {
	if field == "-1" {
		return ""
	}
	return prefix + field
}
