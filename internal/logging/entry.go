package logging

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mongodb/grip/level"
	"github.com/mongodb/grip/message"
)

const errorField = "error"

// entry is one message, whichever of grip's many shapes it came in.
type entry struct {
	priority level.Priority
	message  string
	fields   message.Fields
}

func newEntry(m message.Composer) *entry {
	e := &entry{priority: m.Priority(), fields: message.Fields{}}
	raw := m.Raw()
	// A message with a stack trace holds its fields one level down.
	if inner, ok := raw.(message.Composer); ok {
		raw = inner.Raw()
	}
	fields, ok := raw.(message.Fields)
	if !ok {
		e.message = m.String()
		return e
	}
	maps.Copy(e.fields, fields)
	e.message = e.text(message.FieldsMsgName)
	if _, wrapsText := fields["context"].(message.Composer); wrapsText {
		e.message = strings.TrimSuffix(m.String(), ": "+e.text(errorField))
		delete(e.fields, "context")
	}
	// grip adds "metadata" to every message, and "extended", a stack trace, to errors.
	for _, name := range []string{message.FieldsMsgName, "metadata", "extended"} {
		delete(e.fields, name)
	}
	return e
}

func (e *entry) text(field string) string {
	if value := e.fields[field]; value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

func (e *entry) has(field string) bool {
	_, found := e.fields[field]
	return found
}

// identity is a key that is equal for repeats of a message. It relies on fmt printing maps in order.
func (e *entry) identity() string { return fmt.Sprint(e.priority, e.message, e.fields) }

func (e *entry) record(now time.Time) slog.Record {
	record := slog.NewRecord(now, slogLevel(e.priority), e.message, 0)
	for _, name := range slices.Sorted(maps.Keys(e.fields)) {
		value := slog.AnyValue(e.fields[name])
		if value.Kind() == slog.KindDuration {
			value = slog.StringValue(value.String())
		}
		if name == slog.TimeKey || name == slog.LevelKey || name == slog.MessageKey {
			name = "field." + name
		}
		record.AddAttrs(slog.Attr{Key: name, Value: value})
	}
	return record
}

func slogLevel(p level.Priority) slog.Level {
	switch {
	case p >= level.Error:
		return slog.LevelError
	case p >= level.Warning:
		return slog.LevelWarn
	case p >= level.Info:
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}
