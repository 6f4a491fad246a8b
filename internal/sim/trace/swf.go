package trace

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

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

func isSWFComment(line string) bool { return !hasText(line) || line[0] == ';' || line[0] == '#' }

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
		if others++; others > mostOtherLines || len(line) <= maxPreambleBytes && parseHeader(line, '\t').complete() {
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
		e := entry{at: place{"line", number}, ids: []string{swfLabel("", fields[swfJob])}, content: hashCells(fields)}
		var err error
		if len(fields) <= swfProcessors { // the run time may be cut short
			err = errors.WithMessagef(tooFewFields, "%q", clip(line))
		} else {
			for len(fields) < swfFields {
				c.note("lines with fewer than 18 fields are read as lacking their last ones")
				fields = append(fields, "-1")
			}
			e.task, err = swfTask(fields, origin)
			e.task.Resources.CPUs, e.sizeErr = swfCPUs(fields)
		}
		if err := c.add(e, err); err != nil {
			return err
		}
	}
	if origin.Unix() == 0 && slices.ContainsFunc(c.Tasks, func(t Task) bool { return t.Submitted.Unix() < firstEpochTime }) {
		c.note("there is no UnixStartTime, so the start of the trace is put at 1970-01-01 00:00 UTC")
	}
	return nil
}

func swfTask(fields []string, origin time.Time) (Task, error) {
	submit, run, status := swfNumber(fields[swfSubmit]), swfNumber(fields[swfRun]), swfNumber(fields[swfStatus])
	if submit >= max(firstEpochTime, float64(origin.Unix())/2) { // no log spans decades, so this is an epoch time
		origin = time.Unix(0, 0)
	}
	submitted, err := checkTime(origin.Add(scale(submit, time.Second)), nil)
	switch {
	case swfFirstPartial <= status && status <= swfLastPartial:
		return Task{}, partOfJob
	case submit == -1:
		return Task{}, noSubmitTime
	case submit < 0:
		return Task{}, negativeTime
	case math.IsNaN(submit) || err != nil:
		return Task{}, inCell(unreadableTime, "submit time", fields[swfSubmit])
	case math.IsNaN(run):
		return Task{}, inCell(unreadableRun, "run time", fields[swfRun])
	case run == -1 && status == swfCancelled:
		return Task{}, neverStarted
	case run == -1:
		return Task{}, noRunTime
	}
	user := swfLabel("u", fields[swfUser])
	name := strings.Trim(user+"-"+swfLabel("e", fields[swfExecutable]), "-")
	return Task{Submitted: submitted, Duration: scale(run, time.Second), Name: name, User: user}, nil
}

func swfCPUs(fields []string) (model.CPU, error) {
	field := fields[swfProcessors]
	if swfNumber(field) <= 0 {
		field = fields[swfRequestedProcessors]
	}
	if count := swfNumber(field); count <= maxCPUs {
		return model.CPU(max(0, count) * float64(model.Core)), nil
	}
	return 0, inCell(unreadableCPUs, "processors", field)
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
