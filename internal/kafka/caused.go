package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// errUnreachable is in every error of [Connect] that the network has caused.
var errUnreachable = errors.New("the cluster cannot be reached")

// Caused reports whether err is known to come from Kafka. A link that breaks looks the same whichever server it led to,
// but the next attempt to connect tells.
func Caused(err error) bool {
	_, refusal := errors.AsType[*kerr.Error](err)
	return refusal || errors.Is(err, errUnreachable)
}
