package registry

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// Part is the half of a record that a converter writes.
type Part string

// The parts, as they end a subject's name.
const (
	Key   Part = "key"
	Value Part = "value"
)

// Header returns the bytes that stand before each datum of a schema, which it registers or looks up as configured.
func (c *Client) Header(ctx context.Context, topic string, part Part, schema *envelope.Schema) ([]byte, error) {
	text, err := schema.Avro(c.cfg.Schemas)
	if err != nil {
		return nil, err
	}
	ours, err := envelope.ParseAvro(text)
	if err != nil {
		return nil, err
	}
	subject, err := c.subject(topic, part, text)
	if err != nil {
		return nil, err
	}
	if c.cfg.Normalize {
		ctx = sr.WithParams(ctx, sr.Normalize)
	}
	var id int
	switch {
	case c.cfg.AutoRegister && rehearsing(ctx):
		id, err = c.wouldRegister(ctx, subject, text, ours)
	case c.cfg.AutoRegister:
		id, err = c.register(ctx, subject, text, ours)
	case c.cfg.UseLatest:
		id, err = c.latestFitting(ctx, subject, ours)
	default:
		id, err = c.lookUp(ctx, subject, text, ours)
	}
	if err != nil {
		return nil, err
	}
	if id <= 0 || int(int32(id)) != id {
		return nil, fmt.Errorf("the schema registry gave subject %s the id %d: %s", subject, id, cureAddress)
	}
	c.log.Debug("using an Avro schema", "subject", subject, "id", id)
	return binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), nil
}

func (c *Client) subject(topic string, part Part, text string) (string, error) {
	if c.cfg.Subjects != config.RecordName && c.cfg.Subjects != config.TopicRecordName {
		return topic + "-" + string(part), nil
	}
	var record struct{ Name, Namespace string }
	if json.Unmarshal([]byte(text), &record) != nil || record.Name == "" {
		return "", fmt.Errorf("%s needs a record, and the %s of topic %s is none", c.cfg.Subjects, part, topic)
	}
	name := record.Name
	if record.Namespace != "" {
		name = record.Namespace + "." + name
	}
	if c.cfg.Subjects == config.TopicRecordName {
		return topic + "-" + name, nil
	}
	return name, nil
}

func (c *Client) register(ctx context.Context, subject, text string, ours *envelope.AvroSchema) (id int, err error) {
	// A replay may come upon a schema that was registered once and that today's rule would refuse.
	// Confluent's registry looks for it by itself, but Apicurio's applies the rule first.
	if id, err = c.find(ctx, subject, text); err == nil || Transient(err) {
		return id, err
	}
	err = c.call(ctx, "registering subject "+subject, func(node *sr.Client) (err error) {
		id, err = node.RegisterSchema(ctx, subject, sr.Schema{Schema: text}, -1, -1)
		return err
	})
	switch statusOf(err) {
	case http.StatusConflict:
		return 0, c.refusal(ctx, subject, ours, err)
	case http.StatusNotFound:
		return 0, fmt.Errorf("%w; %s", err, cureAddress)
	case http.StatusUnprocessableEntity:
		return 0, fmt.Errorf("%w; if it objects to a name, set schema.name.adjustment.mode=avro and field.name.adjustment.mode=avro", err)
	}
	return id, err
}

func (c *Client) find(ctx context.Context, subject, text string) (id int, err error) {
	err = c.call(ctx, "looking in subject "+subject, func(node *sr.Client) error {
		found, err := node.LookupSchema(ctx, subject, sr.Schema{Schema: text})
		id = found.ID
		return err
	})
	return id, err
}

func (c *Client) lookUp(ctx context.Context, subject, text string, ours *envelope.AvroSchema) (int, error) {
	id, err := c.find(ctx, subject, text)
	if statusOf(err) != http.StatusNotFound {
		return id, err
	}
	difference := ""
	for version, err := range c.history(ctx, subject) {
		if err == nil {
			difference = fmt.Sprintf(" (read with version %d, %v)", version.number,
				cmp.Or(version.schema.SameEncoding(ours), errOnlyAttributes))
		}
		break
	}
	return 0, fmt.Errorf("subject %s lacks this schema%s and auto.register.schemas is false: register it, and start again: %s",
		subject, difference, text)
}

var errOnlyAttributes = errors.New("only attributes differ, which use.latest.version=true allows")

// latestFitting returns the newest version that describes our bytes. Confluent's converter takes the very latest, and
// so fails on the changes made before an ALTER TABLE once the schema for after it has been registered.
func (c *Client) latestFitting(ctx context.Context, subject string, ours *envelope.AvroSchema) (int, error) {
	var latest error
	for version, err := range c.history(ctx, subject) {
		if err != nil {
			return 0, err
		}
		if err = version.schema.SameEncoding(ours); err == nil {
			return version.id, nil
		}
		latest = cmp.Or(latest, fmt.Errorf("with version %d, %w", version.number, err))
	}
	return 0, fmt.Errorf("use.latest.version is set, but no version of subject %s fits (%w): register one that does, and start again",
		subject, cmp.Or(latest, errors.New("it has none")))
}
