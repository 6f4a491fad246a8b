package service

import (
	"cmp"
	"context"
	"net/http"

	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

type outputInput struct {
	ID      string `path:"id"`
	Attempt int    `query:"attempt" minimum:"0" doc:"The latest by default."`
	Offset  int64  `query:"offset" minimum:"0"`
	Wait    bool   `query:"wait" doc:"Wait for up to 20 s for output, or for the attempt to end."`
}

type taskReader interface {
	Get(ctx context.Context, id string) (model.Task, error)
	Owner(ctx context.Context, id string) (string, error)
	List(context.Context, model.Filter) (model.Page[model.Task], error)
	Output(ctx context.Context, id string, attempt int, offset int64, wait bool) (model.Output, error)
}

type taskWriter interface {
	Submit(context.Context, *model.Submission) (model.Receipt, error)
	Cancel(ctx context.Context, by, id string) (model.Task, error)
}

func (s *service) taskRoutes(reader taskReader, writer taskWriter) {
	handle(s, route{method: http.MethodPost, path: base + "/tasks", id: "submit", summary: "Submit tasks", action: auth.Submit, status: http.StatusCreated, maxBody: largeBody},
		func(ctx context.Context, caller auth.Principal, in *withBody[model.Submission]) (model.Receipt, error) {
			in.Body.User = cmp.Or(in.Body.User, caller.Name())
			if err := auth.Authorise(caller, auth.Request{Action: auth.Submit, Owner: &in.Body.User}); err != nil {
				return model.Receipt{}, err
			}
			return writer.Submit(ctx, &in.Body)
		})
	list(s, "tasks", auth.Read, reader.List)
	handle(s, route{method: http.MethodGet, path: base + "/tasks/{id}", id: "get-task", summary: "Get a task", action: auth.Read},
		func(ctx context.Context, _ auth.Principal, in *byID) (model.Task, error) {
			return reader.Get(ctx, in.ID)
		})
	handle(s, route{method: http.MethodPost, path: base + "/tasks/{id}/cancel", id: "cancel-task", summary: "Cancel a task", action: auth.Cancel},
		func(ctx context.Context, caller auth.Principal, in *byID) (model.Task, error) {
			owner, err := reader.Owner(ctx, in.ID)
			if err == nil {
				err = auth.Authorise(caller, auth.Request{Action: auth.Cancel, What: "cancel it", Owner: &owner})
			}
			if err != nil {
				return model.Task{}, err
			}
			return writer.Cancel(ctx, caller.Name(), in.ID)
		})
	handle(s, route{method: http.MethodGet, path: base + "/tasks/{id}/output", id: "get-output", summary: "Read a task's output", action: auth.Read},
		func(ctx context.Context, _ auth.Principal, in *outputInput) (model.Output, error) {
			return reader.Output(ctx, in.ID, in.Attempt, in.Offset, in.Wait)
		})
}
