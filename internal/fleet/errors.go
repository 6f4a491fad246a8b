package fleet

import (
	"fmt"
	"net/http"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/store"
)

// Kind sorts refusals by what the caller can do about them.
type Kind int

// Kinds of refusal.
const (
	Invalid Kind = iota + 1
	NotFound
	Conflict
	Unauthenticated
	Forbidden
	Gone
	OverLimit
	TryLater
)

// Refusal is an error whose message is meant for the caller. Nothing was changed.
type Refusal struct {
	Kind    Kind
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refuse makes a Refusal.
func Refuse(kind Kind, format string, args ...any) error {
	return &Refusal{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// NoSuch refuses an id or name that no record has.
func NoSuch(kind, id string) error {
	return Refuse(NotFound, "there is no %s %q: muster %ss lists them", kind, id, kind)
}

// OrNoSuch turns the store's ErrNotFound into NoSuch.
func OrNoSuch(err error, kind, id string) error {
	if errors.Is(err, store.ErrNotFound) {
		return NoSuch(kind, id)
	}
	return err
}

// IsNotFound reports whether a record that was asked for does not exist.
func IsNotFound(err error) bool {
	var refusal *Refusal
	return errors.Is(err, store.ErrNotFound) || errors.As(err, &refusal) && refusal.Kind == NotFound
}

// Status is the HTTP status that stands for the kind.
func (k Kind) Status() int {
	switch k {
	case Invalid:
		return http.StatusUnprocessableEntity
	case NotFound:
		return http.StatusNotFound
	case Conflict:
		return http.StatusConflict
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case OverLimit:
		return http.StatusTooManyRequests
	case Gone:
		return http.StatusGone
	default:
		return http.StatusServiceUnavailable
	}
}
