package trace

import (
	"cmp"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pkg/errors"
)

const maxJSONDepth = 8

var (
	// jsonStart matches any comment lines, and then captures the opening of the JSON.
	jsonStart  = regexp.MustCompile(`^(?:\s*(?:#|//).*\n)*\s*((?:\[\s*)*(?:\{\s*["}]|\[\s*\]))`)
	repository = regexp.MustCompile(`/([^/]+/[^/]+)/(?:actions|runs)/`)
)

// githubObject has its keys in lower case and without underscores: the API writes snake case, and gh camel case.
type githubObject map[string]json.RawMessage

// text returns a string's content, nothing for null, and any other value as it is written. A string that is not UTF-8
// is not decoded, which would make different names the same.
func (o githubObject) text(key string) (text string) {
	if !utf8.Valid(o[key]) || json.Unmarshal(o[key], &text) != nil {
		return strings.Trim(string(o[key]), `"`)
	}
	return text
}

// readGitHub reads the JSON values in text from start on.
func (c *collector) readGitHub(text string, start int) error {
	decoder := json.NewDecoder(strings.NewReader(text[start:]))
	var syntax *json.SyntaxError
	for {
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF) && c.rows == 0:
			return errors.New("the JSON holds no GitHub Actions jobs: list a run's jobs with " +
				"`gh api --paginate repos/OWNER/REPO/actions/runs/ID/jobs` or `gh run view ID --json jobs`")
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the JSON is cut short: fetch it again")
		case errors.As(err, &syntax):
			return errors.Wrapf(err, "the JSON is damaged at line %d", 1+strings.Count(text[:min(len(text), start+int(syntax.Offset))], "\n"))
		case err != nil:
			return errors.WithStack(err)
		}
		if err := c.addJobs(value, 0); err != nil {
			return err
		}
	}
}

// addJobs takes a job, a page of jobs, a webhook's event or an array of those.
func (c *collector) addJobs(value json.RawMessage, depth int) error {
	if depth > maxJSONDepth {
		return errors.Errorf("the JSON is nested more than %d deep: give jobs as GitHub prints them", maxJSONDepth)
	}
	var items []json.RawMessage
	if value[0] == '[' && json.Unmarshal(value, &items) == nil {
		for _, item := range items {
			if err := c.addJobs(item, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	written, job := githubObject{}, githubObject{}
	_ = json.Unmarshal(value, &written) // what is no object has no keys, and so is no job
	for key, member := range written {
		key = strings.ReplaceAll(strings.ToLower(key), "_", "")
		if key == "jobs" || key == "workflowjob" {
			return c.addJobs(member, depth+1)
		}
		job[key] = member
	}
	if job["completedat"] == nil { // a workflow run has a start too, but no completion
		c.Skipped["not a job"]++
		return nil
	}
	task, err := c.githubTask(job)
	// GitHub's ids are unique, so two jobs with one id need no comparing.
	return c.add(entry{at: place{"job", c.rows + 1}, task: task, ids: []string{cmp.Or(job.text("databaseid"), job.text("id"))}}, err)
}

func (c *collector) githubTask(job githubObject) (Task, error) {
	created, createdErr := c.githubTime(job, "created")
	started, startedErr := c.githubTime(job, "started")
	completed, completedErr := c.githubTime(job, "completed")
	switch err := cmp.Or(createdErr, startedErr, completedErr); {
	case job.neverRan():
		return Task{}, neverStarted
	case err != nil:
		return Task{}, err
	case started.IsZero():
		return Task{}, neverStarted
	case completed.IsZero():
		return Task{}, notFinished
	case completed.Before(created) && !completed.Before(started):
		// Running the failed jobs again lists the others too, with new ids and their old times.
		return Task{}, carriedOver
	case created.IsZero():
		c.note("jobs without created_at count as submitted when they started")
	}
	task := Task{Submitted: cmp.Or(created, started), Duration: completed.Sub(started), Name: job.text("name")}
	if match := repository.FindStringSubmatch(job.text("htmlurl") + " " + job.text("url")); match != nil {
		task.User = match[1]
	}
	return task, nil
}

// neverRan does not go by started_at, which GitHub also sets for jobs that got no runner.
func (o githubObject) neverRan() bool {
	switch strings.ToLower(o.text("status")) {
	case "queued", "waiting", "pending", "requested":
		return true
	}
	conclusion, steps := strings.ToLower(o.text("conclusion")), o.text("steps")
	return conclusion == "skipped" || conclusion == "cancelled" && steps != "" && strings.Trim(steps, "[] \t\r\n") == ""
}

// githubTime returns the zero time for none, which gh prints as the year 1.
func (c *collector) githubTime(job githubObject, event string) (time.Time, error) {
	text := job.text(event + "at")
	if text == "" {
		return time.Time{}, nil
	}
	at, err := checkTime(calendar{note: c.note}.read(text))
	return at, inCell(err, event+"_at", text)
}
