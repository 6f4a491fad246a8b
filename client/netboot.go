package client

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/model"
)

// RegisterHost adds a machine that boots from the network. It needs an admin token.
func (c *Client) RegisterHost(ctx context.Context, machine model.HostRegistration) (model.RegisteredHost, error) {
	return call[model.RegisteredHost](ctx, c, request{method: http.MethodPost, path: route("hosts"), body: machine})
}
