package githubtest

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Fault is one way in which GitHub misbehaves.
type Fault string

// Faults of webhooks.
const (
	Duplicated Fault = "duplicated event"
	Reordered  Fault = "reordered event" // held briefly, so that the job's next events pass it
	Late       Fault = "late event"      // by seconds
	Dropped    Fault = "dropped event"
	Silent     Fault = "silent job" // every event of the job is dropped
)

// Faults of the API.
const (
	PrimaryLimit   Fault = "primary rate limit"
	SecondaryLimit Fault = "secondary rate limit"
	ServerError    Fault = "5xx before taking effect"
	LostReply      Fault = "5xx after taking effect"
	TokenExpired   Fault = "installation token expired early"
	Down           Fault = "API down" // the connection is cut
)

// Faults gives each fault's chance, from 0 to 1, for each event, job or request.
type Faults map[Fault]float64

const (
	banLength = 2 * time.Second
	// inFlight is how long after a refusal a request may still arrive that was sent in ignorance of it.
	inFlight = time.Second
)

// SetFaults replaces the faults. There are none at first.
func (s *Server) SetFaults(faults Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

// Force makes each fault happen at its next opportunity, in this order.
func (s *Server) Force(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forcedNext = append(s.forcedNext, faults...)
}

func (s *Server) suffers(fault Fault) bool {
	if len(s.forcedNext) > 0 && s.forcedNext[0] == fault {
		s.forcedNext = s.forcedNext[1:]
	} else if s.random.Float64() >= s.faults[fault] {
		return false
	}
	s.books.Suffered[fault]++
	return true
}

func (s *Server) offence(format string, args ...any) {
	s.books.Offences = append(s.books.Offences, fmt.Sprintf(format, args...))
}

type quota struct {
	remaining int
	reset     time.Time
}

// ban is a time for which the client has been told to wait.
type ban struct{ told, until time.Time }

// limit charges a request to the rate limits, and returns the refusal if there is one.
func (s *Server) limit(header http.Header, r *http.Request) (refusal reply, refused bool) {
	now := time.Now()
	if !now.Before(s.quota.reset) {
		s.quota = quota{s.options.Quota, wholeSecond(now.Add(s.options.Window))}
	}
	defer s.describeQuota(header)
	for _, b := range []ban{s.primary, s.secondary} {
		if now.Before(b.until) && now.Sub(b.told) > inFlight {
			s.offence("%s %s came %s after a rate limit, with %s still to wait", r.Method, r.URL, now.Sub(b.told), b.until.Sub(now))
		}
	}
	if !now.Before(s.primary.until) && !now.Before(s.secondary.until) {
		switch {
		case s.suffers(PrimaryLimit): // as if another client had spent the quota
			s.quota = quota{0, wholeSecond(now.Add(banLength))}
			s.primary = ban{now, s.quota.reset}
		case s.suffers(SecondaryLimit):
			s.secondary = ban{now, now.Add(banLength)}
		default:
			if s.quota.remaining--; s.quota.remaining == 0 {
				s.primary = ban{now, s.quota.reset}
			}
			return reply{}, false
		}
	}
	status := []int{http.StatusForbidden, http.StatusTooManyRequests}[s.random.IntN(2)]
	if now.Before(s.primary.until) {
		return reply{status, problem{"API rate limit exceeded.", limitsPage}}, true
	}
	header.Set("Retry-After", strconv.Itoa(int((s.secondary.until.Sub(now)+time.Second-1)/time.Second)))
	return reply{status, problem{"You have exceeded a secondary rate limit.", limitsPage + "#about-secondary-rate-limits"}}, true
}

const limitsPage = "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api"

func (s *Server) describeQuota(header http.Header) {
	header.Set("X-Ratelimit-Limit", strconv.Itoa(s.options.Quota))
	header.Set("X-Ratelimit-Remaining", strconv.Itoa(s.quota.remaining))
	header.Set("X-Ratelimit-Used", strconv.Itoa(s.options.Quota-s.quota.remaining))
	header.Set("X-Ratelimit-Reset", strconv.FormatInt(s.quota.reset.Unix(), 10))
	header.Set("X-Ratelimit-Resource", "core")
}

// wholeSecond rounds up.
func wholeSecond(t time.Time) time.Time { return time.Unix(t.Unix()+1, 0) }

func (s *Server) serverError() reply {
	return failure([]int{http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable}[s.random.IntN(3)], "Server Error")
}
