package client

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/musterfleet/muster/model"
)

// Costs reports host time and its price, with a row for each group that the query asks for.
func (c *Client) Costs(ctx context.Context, query model.CostQuery) ([]model.Cost, error) {
	values := url.Values{}
	if len(query.By) > 0 {
		values.Set("by", strings.Join(query.By, ","))
	}
	if query.Pool != "" {
		values.Set("pool", query.Pool)
	}
	if !query.Since.IsZero() {
		values.Set("since", query.Since.UTC().Format(time.RFC3339))
	}
	page, err := call[model.Page[model.Cost]](ctx, c, get(route("costs"), values))
	return page.Items, err
}
