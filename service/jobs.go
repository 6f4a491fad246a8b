package service

import (
	"cmp"
	"context"
	"net/http"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

type triggerInput struct {
	Job    string `path:"job"`
	DryRun bool   `query:"dry_run" doc:"The same as in the body."`
	Body   *model.Trigger
}

type poolTriggerInput struct {
	Pool   string `path:"pool"`
	Job    string `path:"job"`
	DryRun bool   `query:"dry_run" doc:"The same as in the body."`
	Body   *model.Trigger
}

func (s *service) jobRoutes() {
	list(s, "jobs", readers(), s.units.Queue().Jobs)
	handle(s, route{method: http.MethodGet, path: base + "/jobs/{id}", id: "get-job", summary: "Get a job and its result", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, in *byID) (model.Job, error) {
			return s.units.Job(ctx, in.ID)
		})
	handle(s, route{method: http.MethodPost, path: base + "/pools/{pool}/jobs/{job}", id: "trigger", summary: "Run a job for a pool", roles: admins()}, s.trigger)
	handle(s, route{method: http.MethodPost, path: base + "/jobs/{job}", id: "trigger-fleet", summary: "Run a job for the whole fleet", roles: admins()},
		func(ctx context.Context, caller fleet.Caller, in *triggerInput) (model.Job, error) {
			return s.trigger(ctx, caller, &poolTriggerInput{Job: in.Job, DryRun: in.DryRun, Body: in.Body})
		})
}

func (s *service) trigger(ctx context.Context, caller fleet.Caller, in *poolTriggerInput) (model.Job, error) {
	trigger := *cmp.Or(in.Body, &model.Trigger{})
	trigger.DryRun = trigger.DryRun || in.DryRun
	return s.units.Trigger(ctx, caller.User, model.JobType(in.Job), in.Pool, trigger)
}
