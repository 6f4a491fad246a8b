// Package logging writes grip's messages, Muster's and Amboy's alike, as one
// line each: time, level, message, then the fields in order of name.
package logging

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/mongodb/grip"
	griplevel "github.com/mongodb/grip/level"
	"github.com/mongodb/grip/message"
	"github.com/mongodb/grip/send"
	"github.com/pkg/errors"
)

// Setup sends the process's log to w. The level is debug, info, warn or error,
// and the format text or json; any other leaves the log as it was.
func Setup(w io.Writer, level string, format string) error {
	threshold, known := map[string]griplevel.Priority{
		"debug": griplevel.Debug, "info": griplevel.Info, "warn": griplevel.Warning, "error": griplevel.Error,
	}[level]
	if !known {
		return errors.Errorf("unknown log level %q: use debug, info, warn or error", level)
	}
	handler, err := newHandler(w, format)
	if err != nil {
		return err
	}
	if err := grip.SetSender(&sender{Base: send.NewBase("muster"), handler: handler}); err != nil {
		return errors.Wrap(err, "installing the logger")
	}
	// This comes second because SetSender carries the old level over.
	return errors.Wrap(grip.SetLevel(send.LevelInfo{Default: griplevel.Info, Threshold: threshold}), "setting the log level")
}

func newHandler(w io.Writer, format string) (slog.Handler, error) {
	options := &slog.HandlerOptions{ReplaceAttr: renameBuiltIns}
	switch format {
	case "text":
		return slog.NewTextHandler(w, options), nil
	case "json":
		return slog.NewJSONHandler(w, options), nil
	default:
		return nil, errors.Errorf("unknown log format %q: use text or json", format)
	}
}

// renameBuiltIns matches grip's name for the message and Setup's for the levels.
func renameBuiltIns(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Key {
	case slog.MessageKey:
		attr.Key = message.FieldsMsgName
	case slog.LevelKey:
		attr.Value = slog.StringValue(strings.ToLower(attr.Value.String()))
	}
	return attr
}

type sender struct {
	*send.Base
	handler slog.Handler
	repeats repeatLimiter
}

func (s *sender) Send(ctx context.Context, m message.Composer) {
	if !s.Level().ShouldLog(m) {
		return
	}
	e := newEntry(m)
	identity := e.identity
	if e.fromAmboy() {
		e.quietAmboy()
		identity = e.amboyIdentity
	}
	if e.priority < s.Level().Threshold {
		return
	}
	now := time.Now()
	if e.priority >= griplevel.Warning {
		omitted, allowed := s.repeats.allow(identity(), now)
		if !allowed {
			return
		}
		if omitted > 0 {
			e.fields["repeats_omitted"] = omitted
		}
	}
	_ = s.handler.Handle(ctx, e.record(now)) // There is nowhere to report a failure to log.
}

func (s *sender) Flush(context.Context) error { return nil }
