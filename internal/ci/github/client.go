// Package github makes GitHub Actions a ci.System. Importing it registers it.
package github

import (
	"context"
	"iter"
	"net/http"
	"strings"
	"time"

	api "github.com/google/go-github/v88/github"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/model"
)

const (
	// The runner reads each of its options from such a variable, and removes that before it starts a job.
	configVariable = "ACTIONS_RUNNER_INPUT_JITCONFIG"

	pageSize       = 100
	requestTimeout = 30 * time.Second
)

// Client is safe for concurrent use. Keep it, since it holds the App's token and the rate limits.
type Client struct {
	*Limits
	api         *api.Client
	settings    model.GitHub
	owner, repo string // repo is empty for an organisation
}

// New makes no request.
func New(settings model.GitHub) (*Client, error) {
	c := &Client{Limits: newLimits(settings.APIURL), settings: settings, owner: settings.Org}
	if settings.Repo != "" {
		c.owner, c.repo, _ = strings.Cut(settings.Repo, "/")
	}
	var err error
	c.api, err = c.connect(&signer{client: c})
	return c, err
}

func (c *Client) connect(transport http.RoundTripper) (*api.Client, error) {
	client, err := api.NewClient(api.WithTransport(transport), api.WithURLs(&c.settings.APIURL, nil),
		api.WithTimeout(requestTimeout), api.WithUserAgent("muster"), api.WithDisableRateLimitCheck())
	return client, errors.Wrap(err, "preparing GitHub's client")
}

// Register makes a runner that takes one job, and returns its id and the secret variable that starts it.
func (c *Client) Register(ctx context.Context, name string, labels []string) (id int64, env map[string]string, err error) {
	if err := c.pace(ctx); err != nil {
		return 0, nil, err
	}
	request := &api.GenerateJITConfigRequest{Name: name, RunnerGroupID: c.settings.RunnerGroupID, Labels: labels}
	var made *api.JITRunnerConfig
	if c.repo == "" {
		made, _, err = c.api.Actions.GenerateOrgJITConfig(ctx, c.owner, request)
	} else {
		made, _, err = c.api.Actions.GenerateRepoJITConfig(ctx, c.owner, c.repo, request)
	}
	if err == nil && (made.GetRunner().GetID() == 0 || made.GetEncodedJITConfig() == "") {
		err = errors.New("the answer has no runner")
	}
	return made.GetRunner().GetID(), map[string]string{configVariable: made.GetEncodedJITConfig()}, errors.Wrap(err, "registering a runner")
}

// Deregister removes a runner unless it has a job.
func (c *Client) Deregister(ctx context.Context, id int64, name string) (removal ci.Removal, err error) {
	if err := c.pace(ctx); err != nil {
		return 0, err
	}
	if c.repo == "" {
		_, err = c.api.Actions.RemoveOrganizationRunner(ctx, c.owner, id)
	} else {
		_, err = c.api.Actions.RemoveRunner(ctx, c.owner, c.repo, id)
	}
	switch statusOf(err) {
	case http.StatusUnprocessableEntity:
		return ci.Refused, nil
	case http.StatusNotFound:
		// That is also the answer to a token that may not see it, so it counts only if a listing agrees.
		listed, listErr := c.runners(ctx, &name)
		for _, registration := range listed {
			if registration.ID == id {
				return 0, errors.Wrap(err, "deregistering a runner that is listed")
			}
		}
		return ci.Absent, listErr
	}
	return ci.Removed, errors.Wrap(err, "deregistering a runner")
}

// Runners lists every registration, other installations' too.
func (c *Client) Runners(ctx context.Context) ([]ci.Registration, error) {
	return c.runners(ctx, nil)
}

func (c *Client) runners(ctx context.Context, name *string) (all []ci.Registration, _ error) {
	for page, err := range pages(func(page api.ListOptions) (*api.Runners, *api.Response, error) {
		options := &api.ListRunnersOptions{Name: name, ListOptions: page}
		if c.repo == "" {
			return c.api.Actions.ListOrganizationRunners(ctx, c.owner, options)
		}
		return c.api.Actions.ListRunners(ctx, c.owner, c.repo, options)
	}) {
		if err != nil {
			return nil, errors.Wrap(err, "listing runners")
		}
		for _, r := range page.GetRunners() {
			all = append(all, ci.Registration{ID: r.GetID(), Name: r.GetName(), Online: r.GetStatus() == "online", Busy: r.GetBusy()})
		}
	}
	return all, nil
}

// pages follows the Link header. It ends after an error.
func pages[T any](get func(api.ListOptions) (T, *api.Response, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for options := (api.ListOptions{PerPage: pageSize}); ; {
			page, response, err := get(options)
			if !yield(page, err) || err != nil || response.NextPage <= options.Page {
				return
			}
			options.Page = response.NextPage
		}
	}
}

// statusOf is 0 unless GitHub answered the request itself with an error.
func statusOf(err error) int {
	var answer *api.ErrorResponse
	if errors.As(err, &answer) && !errors.As(err, new(signingError)) {
		return answer.Response.StatusCode
	}
	return 0
}
