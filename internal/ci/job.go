// Package ci decides which runners GitHub's jobs need. Like the scheduler it has no clock and does no I/O.
//
// GitHub gives a job to whichever idle runner has its labels. So the rule is one of counts: each kind of runner has
// as many that are free as it has jobs queued. Which job a free runner is paired with only decides its task's name
// and user, until GitHub says which it took.
package ci

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

const (
	// GitHub lets an admin deliver an event again for three days, and one of a forgotten job would start a runner.
	completedKept = 7 * 24 * time.Hour
	// GitHub also answers 404 for a repository that the credentials have lost, so it takes this long to believe that a job is gone.
	missingFor = 15 * time.Minute
)

// Status is how far a job has got. It is stored as a number, and only grows.
type Status int

// Statuses.
const (
	Waiting Status = iota + 1 // for an approval, or for its concurrency group
	Queued
	InProgress
	Completed
)

func (s Status) String() string {
	return [...]string{"unknown", "waiting", "queued", "in progress", "completed"}[s]
}

// Facts is what never changes about a job.
type Facts struct {
	ID         int64    `bson:"job_id"`
	Repository string   `bson:"repository"`
	RunID      int64    `bson:"run_id"`
	Name       string   `bson:"name"`
	URL        string   `bson:"url"`
	Labels     []string `bson:"labels"`
}

// Key is the job's id as it is stored.
func (f *Facts) Key() string { return strconv.FormatInt(f.ID, 10) }

// Sighting is what one event or one answer of the API says of a job.
type Sighting struct {
	Facts
	Status     Status
	RunnerName string
	// Deploys marks an event of a job with an environment. GitHub calls such a job queued before it calls it waiting.
	Deploys bool
	// Answers is set when the job itself was asked for, to the Doubts that it then had. Missing means a 404.
	Answers int
	Missing bool
	// Unlisted means that a listing which should have had the job did not.
	Unlisted bool
}

// Job is all that is known of one of GitHub's jobs.
type Job struct {
	Key    string `bson:"_id"`
	Facts  `bson:",inline"`
	Status Status `bson:"status"`
	// Gated keeps a job that was called queued from having a runner, while it may be waiting.
	Gated bool `bson:"gated,omitempty"`
	// The API is asked about a job while it has more doubts than are settled.
	Doubts       int       `bson:"doubts,omitempty"`
	Settled      int       `bson:"settled,omitempty"`
	MissingSince time.Time `bson:"missing_since,omitempty"`

	// Runner is the task that took the job, if that is one of ours, and Bound says that the task has been told.
	Runner string `bson:"runner,omitempty"`
	Bound  bool   `bson:"bound,omitempty"`
	// Failures counts the job's runners of FailedKind that ended without taking any job.
	FailedKind string    `bson:"failed_kind,omitempty"`
	Failures   int       `bson:"failures,omitempty"`
	RetryAt    time.Time `bson:"retry_at,omitempty"`

	CompletedAt time.Time `bson:"completed_at,omitempty"`
	Expires     time.Time `bson:"expires,omitempty"`
}

// Open reports whether a plan may have something to do for the job.
func (j *Job) Open() bool { return j.Status < Completed || j.Runner != "" && !j.Bound }

func (j *Job) wantsRunner() bool { return j.Status == Queued && !j.Gated }
func (j *Job) inDoubt() bool     { return j.Doubts > j.Settled && j.Status < Completed }

// See adds a sighting, and reports whether that changed anything. runner is the task that its RunnerName stands for.
// Whatever the order of a job's events, and however often each comes, its status ends the same.
func (j *Job) See(s Sighting, runner string, now time.Time) bool {
	before := *j
	if j.Status == 0 {
		j.Key, j.Facts = s.Key(), s.Facts
	}
	settles := s.Answers > 0 && s.Answers == j.Doubts
	j.Settled = max(j.Settled, s.Answers)
	switch {
	case j.Status == Completed:
	case s.Unlisted:
		j.doubt()
	case s.Missing:
		s.Status = j.goneMissing(now)
	default:
		j.MissingSince = time.Time{}
		j.gate(s, settles)
	}
	if j.Status = max(j.Status, s.Status); j.Status == Completed && j.CompletedAt.IsZero() {
		j.CompletedAt, j.Expires = now, now.Add(completedKept)
	}
	if j.Runner == "" && s.Status >= InProgress {
		j.Runner = runner
	}
	return j.Status != before.Status || j.Gated != before.Gated || j.Doubts != before.Doubts || j.Settled != before.Settled ||
		j.Runner != before.Runner || !j.MissingSince.Equal(before.MissingSince)
}

func (j *Job) doubt() { j.Doubts++ }

// gate leaves it to the API to say whether a job that was called both queued and waiting is one or the other.
func (j *Job) gate(s Sighting, settles bool) {
	switch {
	case j.Status > Queued || s.Status > Queued:
	case s.Status == Queued && s.Deploys:
		j.Gated = j.Gated || j.Status < Queued
		j.doubt()
	case s.Status == Queued:
		j.Gated = false
	case j.Status == Queued && settles:
		j.Gated = true
	case j.Status == Queued && !j.Gated && s.Answers == 0:
		j.doubt()
	}
}

func (j *Job) goneMissing(now time.Time) Status {
	if j.Gated = false; j.MissingSince.IsZero() {
		j.MissingSince = now
	}
	if now.Sub(j.MissingSince) >= missingFor {
		return Completed
	}
	return j.Status
}

// Fail notes that a runner made for the job ended without taking any. The event that says otherwise may only be
// late or lost, so the API is asked meanwhile.
func (j *Job) Fail(kind string, now time.Time) {
	const first, longest = 2 * time.Second, 5 * time.Minute
	if j.FailedKind != kind {
		j.FailedKind, j.Failures = kind, 0
	}
	j.RetryAt = now.Add(min(first<<min(j.Failures, 10), longest))
	j.Failures++
	j.doubt()
}

// Match returns the kind of runner with the fewest labels that has all of a job's, or nil.
func Match(kinds []model.GitHubRunner, labels []string) (best *model.GitHubRunner) {
	for i := range kinds {
		lacks := func(label string) bool {
			return !slices.ContainsFunc(kinds[i].Labels, func(own string) bool { return strings.EqualFold(own, label) })
		}
		if len(labels) > 0 && !slices.ContainsFunc(labels, lacks) && (best == nil || len(kinds[i].Labels) < len(best.Labels)) {
			best = &kinds[i]
		}
	}
	return best
}

// KindOf is equal for runners that can stand in for each other. A change to an entry makes its free runners spares.
func KindOf(kind *model.GitHubRunner) string {
	settings, _ := json.Marshal(kind) // it holds nothing that JSON cannot
	return fmt.Sprintf("%s/%.8x", kind.Pool, sha256.Sum256(settings))
}
