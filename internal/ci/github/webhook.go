package github

import (
	"encoding/json"
	"net/url"
	"strings"

	api "github.com/google/go-github/v88/github"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/model"
)

// ErrBadSignature means that a delivery is not GitHub's.
var ErrBadSignature = errors.New("the signature in X-Hub-Signature-256 is missing or wrong: give the webhook the secret in webhook_secret_file")

// Verify checks a delivery's signature, in constant time.
func Verify(settings *model.GitHub, signature string, body []byte) error {
	secret, err := readSecret("webhook_secret_file", settings.WebhookSecretFile)
	if err != nil {
		return err
	}
	// The library would take SHA-1 too.
	if !strings.HasPrefix(signature, "sha256=") || api.ValidateSignature(signature, body, []byte(secret)) != nil {
		return ErrBadSignature
	}
	return nil
}

// ReadEvent reads a workflow_job event, sent as JSON or as a form.
func ReadEvent(body []byte) (ci.Sighting, error) {
	if encoded, isForm := strings.CutPrefix(string(body), "payload="); isForm {
		decoded, err := url.QueryUnescape(encoded)
		if err != nil {
			return ci.Sighting{}, errors.Wrap(err, "the form cannot be read")
		}
		body = []byte(decoded)
	}
	// Not the library's type, most of which is a repository's and a sender's details.
	var event struct {
		Action     string           `json:"action"`
		Job        *api.WorkflowJob `json:"workflow_job"`
		Deployment *struct{}        `json:"deployment"`
		Repository struct {
			FullName string `json:"full_name"`
		} `json:"repository"`
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return ci.Sighting{}, errors.Errorf("the event is not the JSON of a workflow_job: %.200s", err)
	}
	if event.Job.GetID() <= 0 || !strings.Contains(event.Repository.FullName, "/") {
		return ci.Sighting{}, errors.New("the event lacks workflow_job.id or repository.full_name")
	}
	// The job is as it was when the event was sent, which may be later than the action, or held back by an approval.
	s := sightingOf(event.Repository.FullName, event.Job, event.Action)
	if sent := sightingOf("", event.Job, event.Job.GetStatus()).Status; sent > s.Status || event.Job.GetStatus() == "waiting" && s.Status == ci.Queued {
		s.Status = sent
	}
	s.Deploys = event.Deployment != nil
	return s, nil
}

// Covers reports whether a repository is the one, or of the organisation, that the settings name.
func Covers(settings *model.GitHub, repository string) bool {
	owner, _, _ := strings.Cut(repository, "/")
	return strings.EqualFold(owner, settings.Org) || strings.EqualFold(repository, settings.Repo)
}
