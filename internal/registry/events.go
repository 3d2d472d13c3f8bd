package registry

import (
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// EventDecoder returns a decoder of events. Each registry is nil unless that part of a record may be in Avro.
func EventDecoder(key, value *config.Registry, placeholder []byte) (decoder *envelope.Decoder, err error) {
	decoder = &envelope.Decoder{Placeholder: placeholder}
	if key != nil {
		if decoder.Keys, err = NewDecoder(key); err != nil {
			return nil, err
		}
	}
	if value != nil {
		if decoder.Values, err = NewDecoder(value); err != nil {
			return nil, err
		}
	}
	return decoder, nil
}
