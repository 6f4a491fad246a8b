package service

import (
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

const (
	maxProblems    = 100
	maxProblemText = 1000
)

// problem turns an error into a reply. One that is not the caller's doing is logged, and not shown.
func problem(ctx context.Context, operation string, err error) huma.StatusError {
	var (
		ready    huma.StatusError
		refusal  *fleet.Refusal
		problems spec.Problems
	)
	switch {
	case errors.As(err, &ready):
		return ready
	case errors.As(err, &refusal):
		return huma.NewError(refusal.Kind.Status(), refusal.Message)
	case errors.As(err, &problems):
		var details []error
		for _, p := range problems {
			details = append(details, &huma.ErrorDetail{Location: "body." + p.Path, Message: p.Message})
		}
		return huma.Error422UnprocessableEntity("the request was refused whole, and nothing was changed", details...)
	}
	grip.WarningWhen(ctx, !errors.Is(ctx.Err(), context.Canceled), message.WrapError(err, message.Fields{"message": "a request failed", "operation": operation}))
	if store.IsBadRecord(err) {
		return huma.Error500InternalServerError("a record could not be read or stored: see the server's log, and run muster check")
	}
	return huma.Error503ServiceUnavailable("the server could not complete the request, most likely because its database did not answer: try again, and see its log")
}

// trimProblem bounds a problem document. Huma would quote the enclosing value, secrets and all, once for each error.
func trimProblem(request huma.Context, _ string, body any) (any, error) {
	document, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	document.Errors = document.Errors[:min(len(document.Errors), maxProblems)]
	for _, detail := range document.Errors {
		detail.Value = nil
		detail.Location, detail.Message = fmt.Sprintf("%.*s", maxProblemText, detail.Location), fmt.Sprintf("%.*s", maxProblemText, detail.Message)
	}
	if document.Status == http.StatusRequestEntityTooLarge {
		document.Detail = fmt.Sprintf("the request's body is larger than %s: send less at a time", model.Bytes(request.Operation().MaxBodyBytes))
	}
	return document, nil
}
