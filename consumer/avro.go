package consumer

import (
	"errors"
	"net/url"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/registry"
)

// Avro returns a reader of Avro in Confluent's wire format, for the Keys and Values of one [envelope.Decoder].
// The registry's URL may hold a user and password.
func Avro(registryURL string) (envelope.Transcoder, error) {
	address, err := url.Parse(registryURL)
	if err != nil || address.Host == "" {
		return nil, errors.New("the schema registry's URL is not like https://user:password@host:8081")
	}
	password, _ := address.User.Password()
	cfg := &config.Registry{User: address.User.Username(), Password: config.Secret(password)}
	address.User = nil
	cfg.URLs = []string{address.String()}
	decoder, err := registry.NewDecoder(cfg)
	if err != nil {
		return nil, err
	}
	return decoder, nil
}
