package github

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/pkg/errors"
	"golang.org/x/time/rate"

	"github.com/musterfleet/muster/internal/ci"
)

const (
	// github.com allows 900 points a minute on a route, and a write costs 5. These make 180 writes in any minute.
	writesASecond, writeBurst = 2.5, 30
	// With no time given, GitHub asks for a minute's wait, and for longer each time.
	unstatedWait = time.Minute
	longestWait  = time.Hour

	tries      = 3
	retryPause = 200 * time.Millisecond
)

// Limits is the transport under every request. It makes none while GitHub has said to wait, and repeats those that
// are safe to repeat.
type Limits struct {
	writes *rate.Limiter

	mutex     sync.Mutex
	notBefore time.Time
	strikes   int
	quota     ci.Quota
}

func newLimits(apiURL string) *Limits {
	l := &Limits{writes: rate.NewLimiter(rate.Inf, 0)}
	// Enterprise Server has no limits unless its admin sets some, and then it says so in its answers.
	if parsed, err := url.Parse(apiURL); err == nil && (parsed.Hostname() == "api.github.com" || strings.HasSuffix(parsed.Hostname(), ".ghe.com")) {
		l.writes = rate.NewLimiter(writesASecond, writeBurst)
	}
	return l
}

func (l *Limits) pace(ctx context.Context) error { return errors.WithStack(l.writes.Wait(ctx)) }

// WaitUntil adds a time before which no request may be made, and returns the latest such time.
func (l *Limits) WaitUntil(at time.Time) time.Time {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if at.After(l.notBefore) {
		l.notBefore = at
	}
	return l.notBefore
}

// Quota returns the primary limit as it last stood.
func (l *Limits) Quota() ci.Quota {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.quota
}

// RoundTrip is for requests made with the token.
func (l *Limits) RoundTrip(r *http.Request) (*http.Response, error) { return l.send(r, true) }

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// asApp is for the App's requests for a token, which have a quota of their own.
func (l *Limits) asApp() http.RoundTripper {
	return transportFunc(func(r *http.Request) (*http.Response, error) { return l.send(r, false) })
}

func (l *Limits) send(r *http.Request, counted bool) (*http.Response, error) {
	try := 0
	response, err := backoff.Retry(r.Context(), func() (*http.Response, error) {
		if time.Now().Before(l.WaitUntil(time.Time{})) {
			return nil, backoff.Permanent(ci.ErrLimited)
		}
		if try++; counted {
			ci.CountRequest(r.Context())
		}
		response, err := http.DefaultTransport.RoundTrip(r)
		switch {
		case err == nil && l.note(response, counted):
			_ = response.Body.Close()
			return nil, backoff.Permanent(ci.ErrLimited)
		case try == tries || r.Method == http.MethodPost: // a POST may have taken effect
			return response, backoff.Permanent(err)
		case err == nil && response.StatusCode >= http.StatusInternalServerError:
			_ = response.Body.Close()
			return nil, errors.New(response.Status)
		}
		return response, err
	}, backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: retryPause, RandomizationFactor: 1, Multiplier: 2, MaxInterval: time.Second}))
	return response, errors.WithStack(err)
}

// note takes in an answer's headers, and reports whether it is a refusal for a rate limit.
func (l *Limits) note(response *http.Response, counted bool) (refused bool) {
	number := func(name string) (int, bool) {
		n, err := strconv.Atoi(response.Header.Get(name))
		return n, err == nil
	}
	now := time.Now()
	limit, _ := number("X-Ratelimit-Limit")
	remaining, metered := number("X-Ratelimit-Remaining")
	reset, _ := number("X-Ratelimit-Reset")
	after, told := number("Retry-After")
	sent, _ := http.ParseTime(response.Header.Get("Date"))
	// By GitHub's clock, not ours.
	untilReset := time.Unix(int64(reset), 0).Sub(cmp.Or(sent, now))
	exhausted := metered && remaining == 0
	refused = response.StatusCode == http.StatusTooManyRequests ||
		response.StatusCode == http.StatusForbidden && (told || exhausted || mentionsLimit(response))

	l.mutex.Lock()
	defer l.mutex.Unlock()
	if counted && metered {
		l.quota = ci.Quota{Limit: limit, Remaining: remaining, Reset: now.Add(untilReset)}
	}
	var wait time.Duration
	switch {
	case told && response.StatusCode >= http.StatusBadRequest:
		wait = time.Duration(after) * time.Second
	case exhausted:
		wait = max(untilReset, time.Second)
	case refused:
		wait, l.strikes = unstatedWait<<min(l.strikes, 6), l.strikes+1
	default:
		l.strikes = 0
	}
	if until := now.Add(min(wait, longestWait)); wait > 0 && until.After(l.notBefore) {
		l.notBefore = until
	}
	return refused
}

// mentionsLimit leaves the body to be read again.
func mentionsLimit(response *http.Response) bool {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(bytes.ToLower(body), []byte("rate limit"))
}
