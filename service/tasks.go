package service

import (
	"context"
	"net/http"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
)

type outputInput struct {
	ID      string `path:"id"`
	Attempt int    `query:"attempt" minimum:"0" doc:"The latest by default."`
	Offset  int64  `query:"offset" minimum:"0"`
	Wait    bool   `query:"wait" doc:"Wait for up to 20 s for output, or for the attempt to end."`
}

func (s *service) taskRoutes() {
	handle(s, route{method: http.MethodPost, path: base + "/tasks", id: "submit", summary: "Submit tasks", roles: submitters(), status: http.StatusCreated, maxBody: largeBody},
		func(ctx context.Context, caller fleet.Caller, in *withBody[model.Submission]) (model.Receipt, error) {
			return s.fleet.Submit(ctx, caller, &in.Body)
		})
	list(s, "tasks", readers(), s.fleet.ListTasks)
	handle(s, route{method: http.MethodGet, path: base + "/tasks/{id}", id: "get-task", summary: "Get a task", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, in *byID) (model.Task, error) {
			t, err := s.fleet.Task(ctx, in.ID)
			return t.API(), err
		})
	handle(s, route{method: http.MethodPost, path: base + "/tasks/{id}/cancel", id: "cancel-task", summary: "Cancel a task", roles: submitters()},
		func(ctx context.Context, caller fleet.Caller, in *byID) (model.Task, error) {
			t, err := s.fleet.Cancel(ctx, caller, in.ID)
			return t.API(), err
		})
	handle(s, route{method: http.MethodGet, path: base + "/tasks/{id}/output", id: "get-output", summary: "Read a task's output", roles: readers()},
		func(ctx context.Context, _ fleet.Caller, in *outputInput) (model.Output, error) {
			return s.fleet.Output(ctx, in.ID, in.Attempt, in.Offset, in.Wait)
		})
}
