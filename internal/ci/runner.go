package ci

import (
	"fmt"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

// Runner is what GitHub knows of a runner task. The record goes once the task has ended and GitHub has been told.
type Runner struct {
	Task   string   `bson:"_id"`
	Kind   string   `bson:"kind"`
	Labels []string `bson:"labels"`
	// Job is the one that it took or else is paired with. A spare has none.
	Job  string `bson:"job,omitempty"`
	Took bool   `bson:"took,omitempty"`
	// Busy means that GitHub says it has a job, but not which. Suspect means that it should be listening, and is not.
	Busy    bool `bson:"busy,omitempty"`
	Suspect bool `bson:"suspect,omitempty"`

	// Tries counts the requests to register it, each of which is stored first and has a name of its own.
	Tries        int       `bson:"tries,omitempty"`
	Name         string    `bson:"name,omitempty"`
	Registration int64     `bson:"registration,omitempty"`
	RegisteredAt time.Time `bson:"registered_at,omitempty"`
	// AskAfter follows GitHub's refusal to deregister it, and StopAt is set once the registration has gone.
	AskAfter time.Time `bson:"ask_after,omitempty"`
	StopAt   time.Time `bson:"stop_at,omitempty"`
	Ended    bool      `bson:"ended,omitempty"`

	// These are its task's.
	State      model.TaskState `bson:"-"`
	Cancelling bool            `bson:"-"`
}

func namePrefix(installation string) string { return "muster-" + installation + "-" }

// RunnerName is what a try at registering a task is called on GitHub.
func RunnerName(installation, task string, try int) string {
	return fmt.Sprintf("%s%s-%d", namePrefix(installation), task, try)
}

// TaskOf is empty for a runner that is not this installation's.
func TaskOf(installation, name string) string {
	rest, ours := strings.CutPrefix(name, namePrefix(installation))
	if end := strings.LastIndex(rest, "-"); ours && end > 0 {
		return rest[:end]
	}
	return ""
}

// Registration is a runner as GitHub lists it.
type Registration struct {
	ID           int64
	Name         string
	Online, Busy bool
}

const (
	// A listing may lag behind a registration, and a runner takes a while to unpack and connect.
	listingLag     = 30 * time.Second
	connectTimeout = 10 * time.Minute
)

// Finding corrects a runner's record from a listing.
type Finding struct {
	Task          string
	Busy, Suspect bool
}

// Audit compares a listing with the runners as they were afterwards. It returns this installation's registrations
// that no task will use. A finding ends nothing by itself: a suspect is stopped only once GitHub has let it go.
func Audit(installation string, listedAt time.Time, listing []Registration, runners []Runner) (strays []Registration, findings []Finding) {
	byTask, listed := make(map[string]*Runner, len(runners)), make(map[int64]Registration, len(listing))
	for i := range runners {
		byTask[runners[i].Task] = &runners[i]
	}
	for _, registration := range listing {
		task := TaskOf(installation, registration.Name)
		r := byTask[task]
		switch listed[registration.ID] = registration; {
		case task == "" || registration.Busy && registration.Online:
		case r == nil || r.State.Final() || registration.Name != RunnerName(installation, task, r.Tries):
			strays = append(strays, registration)
		}
	}
	for _, r := range runners {
		age := listedAt.Sub(r.RegisteredAt)
		if r.Registration == 0 || r.Took || r.State.Final() || age < 0 {
			continue
		}
		seen, present := listed[r.Registration]
		found := Finding{Task: r.Task, Busy: seen.Busy || r.Busy && !present}
		found.Suspect = !present && age > listingLag || present && !seen.Online && !seen.Busy && age > connectTimeout
		if found.Busy != r.Busy || found.Suspect != r.Suspect {
			findings = append(findings, found)
		}
	}
	return strays, findings
}
