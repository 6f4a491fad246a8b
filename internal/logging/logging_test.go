package logging

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// capture returns a function that lists the text lines so far, without their times.
func capture(t *testing.T, level string) func() []string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, Setup(&out, level, "text"))
	timestamp := regexp.MustCompile(`^time=\d{4}-\S+ `)
	return func() (lines []string) {
		for line := range strings.Lines(out.String()) {
			require.Regexp(t, timestamp, line)
			lines = append(lines, timestamp.ReplaceAllString(strings.TrimSuffix(line, "\n"), ""))
		}
		return lines
	}
}

func TestEveryShapeOfMessageIsOneLine(t *testing.T) {
	lines, ctx := capture(t, "info"), t.Context()
	grip.Info(ctx, "plain")
	grip.Noticef(ctx, "%d hosts", 3)
	grip.Info(ctx, message.Fields{"message": "sorted", "b": 2, "a": time.Second, "level": "mine"})
	grip.Info(ctx, message.Fields{"message": "one\ntwo", "na\nme": "\x1b[2J\r"})
	grip.Warning(ctx, errors.New("bare"))
	grip.Error(ctx, message.WrapError(errors.New("cause"), "context"))
	grip.Critical(ctx, message.WrapError(errors.New("cause"), message.Fields{"message": "failed", "pool": "linux"}))
	grip.Error(ctx, message.WrapError(nil, "no error, no line"))
	assert.Equal(t, []string{
		`level=info message=plain`,
		`level=info message="3 hosts"`,
		`level=info message=sorted a=1s b=2 field.level=mine`,
		`level=info message="one\ntwo" "na\nme"="\x1b[2J\r"`,
		`level=warn message=bare`,
		`level=error message=context error=cause`,
		`level=error message=failed error=cause pool=linux`,
	}, lines())
}

func TestAPanicKeepsItsStack(t *testing.T) {
	lines := capture(t, "info")
	grip.Alert(t.Context(), message.WrapStack(1, message.Fields{"message": "panicked"}))
	require.Len(t, lines(), 1)
	assert.Regexp(t, `^level=error message=panicked stack.frames=.*\.go`, lines()[0])
}

func TestJSON(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, Setup(&out, "info", "json"))
	grip.Warning(t.Context(), message.Fields{"message": "a\nb", "z": 1, "cause": errors.New("why")})
	assert.Regexp(t, `^\{"time":"[^"]+","level":"warn","message":"a\\nb","cause":"why","z":1\}\n$`, out.String())
	assert.True(t, json.Valid(out.Bytes()))
}

func TestLevels(t *testing.T) {
	for level, want := range map[string]int{"debug": 4, "info": 3, "warn": 2, "error": 1} {
		lines, ctx := capture(t, level), t.Context()
		grip.Debug(ctx, "d")
		grip.Info(ctx, "i")
		grip.Warning(ctx, "w")
		grip.Error(ctx, "e")
		assert.Len(t, lines(), want, level)
	}
}

func TestBadSettingsChangeNothing(t *testing.T) {
	lines := capture(t, "info")
	assert.ErrorContains(t, Setup(&bytes.Buffer{}, "loud", "text"), "debug, info, warn or error")
	assert.ErrorContains(t, Setup(&bytes.Buffer{}, "error", "xml"), "text or json")
	grip.Info(t.Context(), "still here")
	assert.Len(t, lines(), 1)
}

func TestAmboysChatterGoesToDebug(t *testing.T) {
	chatter := func(ctx context.Context) {
		grip.Infof(ctx, "creating new remote job queue with %d workers", 2)
		grip.Info(ctx, "starting queue job server for remote queue")
		grip.Info(ctx, message.Fields{"job_id": "j", "job_type": "allocate", "queue_id": "q"})
		grip.Info(ctx, message.Fields{"message": "closing session for driver", "service": "amboy.queue.mdb"})
		grip.Warning(ctx, message.Fields{"message": "slow job dispatching operation", "service": "amboy.queue.mdb"})
		grip.Warning(ctx, message.WrapError(context.Canceled, message.Fields{"message": "could not mark job complete", "queue_id": "q"}))
	}
	lines := capture(t, "debug")
	chatter(t.Context())
	require.Len(t, lines(), 6)
	for _, line := range lines() {
		assert.Regexp(t, "^level=debug ", line)
	}

	lines = capture(t, "info")
	chatter(t.Context())
	grip.Error(t.Context(), message.WrapError(errors.New("boom"), message.Fields{"job_type": "launch", "queue_id": "q", "pool": "0"}))
	grip.Warning(t.Context(), message.WrapError(context.Canceled, message.Fields{"message": "ours"}))
	assert.Equal(t, []string{
		`level=error message="job failed" error=boom job_type=launch queue_id=q`,
		`level=warn message=ours error="context canceled"`,
	}, lines())
}

func TestRepeatsAreLimitedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines, ctx := capture(t, "info"), t.Context()
		warn := func(host string) { grip.Warning(ctx, message.Fields{"message": "lost", "host": host}) }
		warn("h1")
		warn("h2")
		time.Sleep(repeatInterval - time.Second)
		warn("h1")
		warn("h1")
		time.Sleep(time.Second)
		warn("h1")
		grip.Info(ctx, "tick")
		grip.Info(ctx, "tick")
		assert.Equal(t, []string{
			`level=warn message=lost host=h1`,
			`level=warn message=lost host=h2`,
			`level=warn message=lost host=h1 repeats_omitted=2`,
			`level=info message=tick`,
			`level=info message=tick`,
		}, lines())
	})
}

func TestAmboySpinningOnADeadDatabaseLogsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines := capture(t, "info")
		var workers sync.WaitGroup
		for i := range 200 {
			workers.Go(func() {
				grip.Warning(t.Context(), message.WrapError(errors.Errorf("connection(db:1[-%d]) closed", i), message.Fields{
					"message": "problem getting next job", "service": "amboy.queue.mdb", "duration_secs": i,
				}))
			})
		}
		workers.Wait()
		assert.Len(t, lines(), 1)
	})
}

func TestOldMessagesAreForgotten(t *testing.T) {
	var limiter repeatLimiter
	start := time.Now()
	limiter.allow("old", start)
	limiter.allow("new", start.Add(2*forgetAfter))
	assert.Len(t, limiter.seen, 1)
}
