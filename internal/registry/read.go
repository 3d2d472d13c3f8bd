package registry

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/envelope"
)

const (
	headerSize = 5
	// maxReferences ends the walk through a schema's references; the parser takes no more.
	maxReferences = 32
)

// Framed reports whether data begins as Confluent's wire format does. No JSON text does.
func Framed(data []byte) bool { return len(data) >= headerSize && data[0] == 0 }

// Decode reads a record's key or value. All data of one schema id share the schema that it returns.
func (c *Client) Decode(ctx context.Context, data []byte) (*envelope.Schema, envelope.Datum, error) {
	if !Framed(data) {
		return nil, envelope.Datum{}, errors.New("not Avro in Confluent's wire format, which begins with a zero byte and a schema id")
	}
	id := binary.BigEndian.Uint32(data[1:])
	schema, err := c.schemaByID(ctx, id)
	if err != nil {
		return nil, envelope.Datum{}, err
	}
	datum, err := schema.Decode(data[headerSize:])
	if err != nil {
		return nil, envelope.Datum{}, fmt.Errorf("schema %d: %w", id, err)
	}
	return schema.Schema(), datum, nil
}

func (c *Client) schemaByID(ctx context.Context, id uint32) (*envelope.AvroSchema, error) {
	if known, ok := c.schemas.Load(id); ok {
		return known.(*envelope.AvroSchema), nil
	}
	var found sr.Schema
	err := c.call(ctx, fmt.Sprintf("reading schema %d", id), func(node *sr.Client) (err error) {
		found, err = node.SchemaByID(ctx, int(id))
		return err
	})
	if statusOf(err) == http.StatusNotFound {
		return nil, fmt.Errorf("%w; schema.registry.url must be the registry that the topic's writer uses", err)
	} else if err != nil {
		return nil, err
	}
	parsed, err := c.parse(ctx, found)
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	known, _ := c.schemas.LoadOrStore(id, parsed)
	return known.(*envelope.AvroSchema), nil
}

// parse fetches what a schema refers to, as those of Apicurio's converter do for each nested record, and parses it.
func (c *Client) parse(ctx context.Context, schema sr.Schema) (*envelope.AvroSchema, error) {
	if schema.Type != sr.TypeAvro {
		return nil, fmt.Errorf("its type is %s, and walpost reads only Avro", schema.Type)
	}
	referenced, err := c.referenced(ctx, schema, nil, map[string]bool{})
	if err != nil {
		return nil, err
	}
	return envelope.ParseAvro(schema.Schema, referenced...)
}

// referenced appends the texts that a schema needs, each after those that it needs itself.
func (c *Client) referenced(ctx context.Context, schema sr.Schema, texts []string, seen map[string]bool) ([]string, error) {
	for _, reference := range schema.References {
		if seen[reference.Name] {
			continue
		}
		if seen[reference.Name] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it refers to more than %d others", maxReferences)
		}
		target, err := c.version(ctx, reference.Subject, reference.Version)
		if err != nil {
			return nil, err
		}
		if texts, err = c.referenced(ctx, target.Schema, texts, seen); err != nil {
			return nil, err
		}
		texts = append(texts, target.Schema.Schema)
	}
	return texts, nil
}

func (c *Client) version(ctx context.Context, subject string, version int) (found sr.SubjectSchema, err error) {
	err = c.call(ctx, fmt.Sprintf("reading version %d of subject %s", version, subject), func(node *sr.Client) (err error) {
		found, err = node.SchemaByVersion(ctx, subject, version)
		return err
	})
	return found, err
}
