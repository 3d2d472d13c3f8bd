package registry

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

const (
	headerSize = 5
	// maxReferences ends the walk through a schema's references; the parser takes no more.
	maxReferences = 32
)

// Decoder turns keys or values in Confluent's wire format into Kafka Connect's JSON. It is for one goroutine.
type Decoder struct {
	client *Client
	// known never goes stale: a registry does not give an id to a second schema.
	known map[uint32]transcoder
}

type transcoder struct {
	from *envelope.AvroSchema
	to   envelope.Encoder
}

// NewDecoder returns a decoder. It makes no request.
func NewDecoder(cfg *config.Registry) (*Decoder, error) {
	client, err := New(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	return &Decoder{client, map[uint32]transcoder{}}, nil
}

// AppendJSON appends a key or value as JsonConverter would write it without schemas, and returns its schema,
// which is the same pointer for all data of one id.
//
// An error that is the registry's fault has a method Temporary() bool. Any other is the data's.
func (d *Decoder) AppendJSON(ctx context.Context, dst, data []byte) ([]byte, *envelope.Schema, error) {
	if len(data) < headerSize || data[0] != 0 {
		return dst, nil, errors.New("not Avro in Confluent's wire format, which begins with a zero byte and a schema id")
	}
	id := binary.BigEndian.Uint32(data[1:])
	t, ok := d.known[id]
	if !ok {
		schema, err := d.client.schemaByID(ctx, id)
		if err != nil {
			return dst, nil, err
		}
		t = transcoder{schema, schema.Schema().JSONEncoder(false)}
		d.known[id] = t
	}
	datum, err := t.from.Decode(data[headerSize:])
	if err != nil {
		return dst, nil, fmt.Errorf("schema %d: %w", id, err)
	}
	return t.to(dst, datum), t.from.Schema(), nil
}

func (c *Client) schemaByID(ctx context.Context, id uint32) (*envelope.AvroSchema, error) {
	if id == 0 || id > math.MaxInt32 {
		return nil, fmt.Errorf("%d is not a schema id: walpost reads only Confluent's wire format, whose ids have four bytes", id)
	}
	var found sr.Schema
	err := c.call(ctx, fmt.Sprintf("reading schema %d", id), func(node *sr.Client) (err error) {
		found, err = node.SchemaByID(ctx, int(id))
		return err
	})
	if statusOf(err) == http.StatusNotFound {
		return nil, fmt.Errorf("%s; schema.registry.url must be the registry that the topic's writer uses", err.Error())
	} else if err != nil {
		return nil, err
	}
	parsed, err := c.parse(ctx, found)
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	return parsed, nil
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
