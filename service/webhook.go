package service

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/service/auth"
)

// An event about a job has about 10 KiB, and more with each of the job's steps.
const maxEventBytes = 1 << 20

type delivery struct {
	RawBody []byte `contentType:"application/json"`
	header  http.Header
}

// Resolve keeps all the headers, since each CI system signs in its own.
func (d *delivery) Resolve(request huma.Context) []error {
	r, _ := humago.Unwrap(request)
	d.header = r.Header
	return nil
}

// deliveryReceipt is shown in the webhook's list of deliveries.
type deliveryReceipt struct {
	Result string `json:"result"`
}

type webhookReceiver interface {
	Name() string
	Title() string
	Webhook(ctx context.Context, header http.Header, body []byte) (string, error)
}

// Anyone may send a delivery, and its signature says whether it counts.
func (s *service) webhookRoute(system webhookReceiver) {
	handle(s, route{
		method: http.MethodPost, path: "/hooks/" + system.Name(), id: system.Name() + "-event", summary: "Take an event from " + system.Title(),
		action: auth.Public, status: http.StatusAccepted, maxBody: maxEventBytes, lenient: true,
	}, func(ctx context.Context, _ auth.Principal, in *delivery) (deliveryReceipt, error) {
		result, err := system.Webhook(ctx, in.header, in.RawBody)
		switch {
		case errors.Is(err, ci.ErrUnverified):
			err = huma.Error401Unauthorized(err.Error())
		case errors.Is(err, ci.ErrMalformed):
			err = huma.Error400BadRequest(err.Error())
		}
		return deliveryReceipt{result}, err
	})
}
