package retry

import "fmt"

// Reword gives err another message, and keeps it in the chain, from which a [Policy] tells whether it may pass.
func Reword(err error, format string, args ...any) error {
	return &rewordedError{fmt.Sprintf(format, args...), err}
}

type rewordedError struct {
	message string
	cause   error
}

func (e *rewordedError) Error() string { return e.message }

func (e *rewordedError) Unwrap() error { return e.cause }
