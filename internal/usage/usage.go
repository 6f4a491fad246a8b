// Package usage marks the errors that come from what a process was told, so that they get the exit status of bad input.
package usage

import "github.com/pkg/errors"

type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

// BadInput gives the error the command line's exit status for bad input.
func (mistake) BadInput() {}

// Mistake marks an error that starting again with the same flags and files would only repeat. It keeps nil.
func Mistake(err error) error {
	if err == nil {
		return nil
	}
	return mistake{err}
}

// IsMistake reports whether the error, or one that it wraps, was marked.
func IsMistake(err error) bool { return errors.As(err, new(mistake)) }
