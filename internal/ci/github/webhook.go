package github

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	api "github.com/google/go-github/v88/github"
	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/record"
)

// ReadWebhook checks a delivery's signature, in constant time, and reads its event.
func (c *Client) ReadWebhook(header http.Header, body []byte) (ci.Sighting, error) {
	secret, err := readSecret("webhook_secret_file", c.settings.WebhookSecretFile)
	if err != nil {
		return ci.Sighting{}, err
	}
	// The library would take SHA-1 too.
	if signature := header.Get("X-Hub-Signature-256"); !strings.HasPrefix(signature, "sha256=") || api.ValidateSignature(signature, body, []byte(secret)) != nil {
		grip.WarningWhen(context.Background(), signature != "", "a delivery to /hooks/github has a wrong signature: the webhook's secret may differ from webhook_secret_file")
		return ci.Sighting{}, fmt.Errorf("%w: the signature in X-Hub-Signature-256 is missing or wrong: give the webhook the secret in webhook_secret_file", ci.ErrUnverified)
	}
	if header.Get("X-GitHub-Event") != "workflow_job" {
		return ci.Sighting{}, fmt.Errorf("%w: only workflow_job events are used", ci.ErrIgnored)
	}
	sighting, err := ReadEvent(body)
	if err != nil {
		return ci.Sighting{}, fmt.Errorf("%w: %w", ci.ErrMalformed, err)
	}
	return sighting, nil
}

// Covers reports whether a repository is the one, or of the organisation, that the settings name.
func (c *Client) Covers(repository string) bool {
	owner, _, _ := strings.Cut(repository, "/")
	return strings.EqualFold(owner, c.settings.Org) || strings.EqualFold(repository, c.settings.Repo)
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
	if sent := sightingOf("", event.Job, event.Job.GetStatus()).Status; sent > s.Status || event.Job.GetStatus() == "waiting" && s.Status == record.CIQueued {
		s.Status = sent
	}
	s.Deploys = event.Deployment != nil
	return s, nil
}
