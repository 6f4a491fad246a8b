package trace

import (
	"cmp"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/pkg/errors"
)

const maxJSONDepth = 8

var (
	// jsonStart matches any comment lines, and then captures the opening of the JSON.
	jsonStart  = regexp.MustCompile(`^(?:\s*(?:#|//).*\n)*\s*((?:\[\s*)*(?:\{\s*["}]|\[\s*\]))`)
	repository = regexp.MustCompile(`/([^/]+/[^/]+)/(?:actions|runs)/`)
)

// githubJob holds a job's fields as text. The API spells their names in snake case, and gh in camel case.
type githubJob struct {
	id, name, status, conclusion, url, steps string
	created, started, completed              string
	// isJob is set by a completion time, even a null one. isPage is set by a list of jobs.
	isJob, isPage bool
}

// githubReader streams, so that a page of any size costs only its tasks.
type githubReader struct {
	*collector
	*json.Decoder
	others int // values that are not jobs
}

func (c *collector) readGitHub(text string) error {
	g := &githubReader{collector: c, Decoder: json.NewDecoder(strings.NewReader(text))}
	var err error
	for end := int64(len(strings.TrimRight(text, " \t\r\n"))); err == nil && g.InputOffset() < end; {
		err = g.value(0)
	}
	var syntax *json.SyntaxError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON is cut short: fetch it again")
	case errors.As(err, &syntax):
		return errors.Wrapf(err, "the JSON is damaged at or after line %d", 1+strings.Count(text[:g.InputOffset()], "\n"))
	case err == nil && c.rows == 0:
		return errors.New("the JSON holds no GitHub Actions jobs: list a run's jobs with " +
			"`gh api --paginate repos/OWNER/REPO/actions/runs/ID/jobs` or `gh run view ID --json jobs`")
	case g.others > 0:
		c.Skipped["not a job"] = g.others
	}
	return err
}

func (g *githubReader) value(depth int) error {
	if depth > maxJSONDepth {
		return errors.Errorf("the JSON is nested more than %d deep: give jobs as GitHub prints them", maxJSONDepth)
	}
	token, err := g.Token()
	switch {
	case err != nil:
		return errors.WithStack(err)
	case token == json.Delim('{'):
		return g.object(depth)
	case token != json.Delim('['):
		return g.other()
	}
	for g.More() {
		if err := g.value(depth + 1); err != nil {
			return err
		}
	}
	_, err = g.Token()
	return errors.WithStack(err)
}

func (g *githubReader) other() error {
	if g.others++; g.others > MaxRows {
		return tooManyRows()
	}
	return nil
}

func (g *githubReader) object(depth int) error {
	var job githubJob
	for g.More() {
		if err := g.member(&job, depth); err != nil {
			return err
		}
	}
	if _, err := g.Token(); err != nil || job.isPage {
		return errors.WithStack(err)
	}
	if !job.isJob {
		return g.other()
	}
	task, err := g.task(&job)
	if err == nil && job.created == "" {
		g.note("jobs without created_at count as submitted when they started")
	}
	return g.add(place{"job", g.rows + 1}, job.id, task, err)
}

func (g *githubReader) member(job *githubJob, depth int) error {
	token, err := g.Token()
	if err != nil {
		return errors.WithStack(err)
	}
	key, _ := token.(string)
	key = strings.ReplaceAll(strings.ToLower(key), "_", "")
	if key == "jobs" || key == "workflowjob" {
		job.isPage = true
		return g.value(depth + 1)
	}
	var raw json.RawMessage
	if err := g.Decode(&raw); err != nil {
		return errors.WithStack(err)
	}
	// A workflow run has a start too, but no completion.
	job.isJob = job.isJob || key == "completedat"
	field := job.field(key)
	switch {
	case field == nil || string(raw) == "null":
	case raw[0] == '"':
		return errors.WithStack(json.Unmarshal(raw, field))
	default:
		*field = string(raw)
	}
	return nil
}

func (j *githubJob) field(key string) *string {
	switch key {
	case "id", "databaseid":
		return &j.id
	case "name":
		return &j.name
	case "status":
		return &j.status
	case "conclusion":
		return &j.conclusion
	case "url", "htmlurl":
		return &j.url
	case "steps":
		return &j.steps
	case "createdat":
		return &j.created
	case "startedat":
		return &j.started
	case "completedat":
		return &j.completed
	}
	return nil
}

func (g *githubReader) task(j *githubJob) (Task, error) {
	created, createdErr := g.instant(j.created)
	started, startedErr := g.instant(j.started)
	completed, completedErr := g.instant(j.completed)
	switch err := cmp.Or(createdErr, startedErr, completedErr); {
	case err != nil:
		return Task{}, err
	case started.IsZero() || j.neverRan():
		return Task{}, neverStarted
	case completed.IsZero():
		return Task{}, notFinished
	case completed.Before(created) && !completed.Before(started):
		// Running the failed jobs again lists the others too, with new ids and their old times.
		return Task{}, carriedOver
	}
	task := Task{Submitted: cmp.Or(created, started), Duration: completed.Sub(started), Name: j.name}
	if match := repository.FindStringSubmatch(j.url); match != nil {
		task.User = match[1]
	}
	return task, nil
}

// neverRan goes by more than started_at, which GitHub also sets for jobs that got no runner.
func (j *githubJob) neverRan() bool {
	switch strings.ToLower(j.status) {
	case "queued", "waiting", "pending", "requested":
		return true
	}
	noSteps := j.steps != "" && strings.Trim(j.steps, "[] \t\n") == ""
	return strings.EqualFold(j.conclusion, "skipped") || strings.EqualFold(j.conclusion, "cancelled") && noSteps
}

// instant returns the zero time for none, which gh prints as the year 1.
func (g *githubReader) instant(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	at, err := calendar{note: g.note}.read(text)
	if err != nil || at.IsZero() {
		return time.Time{}, err
	}
	return checkTime(at)
}
