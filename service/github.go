package service

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ci/github"
	"github.com/musterfleet/muster/internal/fleet"
)

// A workflow_job event has about 10 KiB, and more with each step of its job.
const maxEventBytes = 1 << 20

type delivery struct {
	Event     string `header:"X-GitHub-Event"`
	Signature string `header:"X-Hub-Signature-256"`
	RawBody   []byte `contentType:"application/json"`
}

// deliveryReceipt is shown in the webhook's list of deliveries.
type deliveryReceipt struct {
	Result string `json:"result"`
}

func (s *service) githubRoutes() {
	// Anyone may send one, and its signature says whether it counts.
	handle(s, route{
		method: http.MethodPost, path: "/hooks/github", id: "github-event", summary: "Take an event from GitHub",
		roles: anyone(), status: http.StatusAccepted, maxBody: maxEventBytes, lenient: true,
	}, func(ctx context.Context, _ fleet.Caller, in *delivery) (deliveryReceipt, error) {
		result, err := s.takeDelivery(ctx, in)
		return deliveryReceipt{result}, err
	})
}

func (s *service) takeDelivery(ctx context.Context, in *delivery) (string, error) {
	settings, err := s.fleet.Settings(ctx)
	if err != nil {
		return "", err
	}
	if settings.GitHub == nil {
		return "", fleet.Refuse(fleet.NotFound, "there is no github section in the settings")
	}
	if err := github.Verify(settings.GitHub, in.Signature, in.RawBody); errors.Is(err, github.ErrBadSignature) {
		grip.WarningWhen(ctx, in.Signature != "", "a delivery to /hooks/github has a wrong signature: the webhook's secret may differ from webhook_secret_file")
		return "", fleet.Refuse(fleet.Unauthenticated, "%s", err)
	} else if err != nil {
		return "", err
	}
	if in.Event != "workflow_job" {
		return "ignored: only workflow_job events are used", nil
	}
	sighting, err := github.ReadEvent(in.RawBody)
	if err != nil {
		return "", huma.Error400BadRequest(err.Error())
	}
	// One that is not queued may be of a job that was stored under earlier settings.
	switch concerns := settings.Concerns(sighting); {
	case !github.Covers(settings.GitHub, sighting.Repository):
		return "ignored: the repository is outside the org or repo of the settings", nil
	case concerns || sighting.Status > ci.Queued:
		if _, err := s.fleet.SeeJobs(ctx, []ci.Sighting{sighting}, false); err != nil || concerns {
			return "stored", err
		}
	}
	return "ignored: no entry of runners has all of the job's labels", nil
}
