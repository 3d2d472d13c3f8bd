package sweep

import (
	"bytes"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

const connectorHeader = "__debezium.context.connectorLogicalName"

// judge decides whether the last record of a key is a stale row of the table that is being swept.
type judge struct {
	cfg     *config.Source
	decoder *envelope.Decoder
	table   *offsets.Table
	sweep   *offsets.Sweep
	// exclusive is set if the connector sends no other table to the topic.
	exclusive bool
	// rival is set if another connector with the same topic.prefix captures a table of this name in another database.
	rival bool
}

// stale returns nil for a record that needs no delete.
func (j *judge) stale(ctx context.Context, record *kgo.Record) (*emit.Stale, error) {
	event := envelope.Event{Record: envelopeRecord(record)}
	err := j.decoder.Decode(ctx, &event)
	if registryFailed(err) {
		return nil, err
	}
	stale := &emit.Stale{
		Partition: record.Partition, Key: bytes.Clone(record.Key), Cause: j.sweep.Cause,
		Exact: bytes.Clone(envelope.ExactKeyHeader(event.Record.Header(envelope.HeaderExact))),
	}
	// An envelope names its table even if its key cannot be read.
	if origin := event.Origin; origin.Table == "" || event.Op == 0 {
		if !j.ownsFlattened(&event.Record) {
			return nil, nil
		}
		stale.Version = deleteVersion(envelope.Version{}, j.sweep.Below)
		return stale, nil
	}
	if !j.owns(event.Origin) || event.Op == envelope.OpDelete || event.Version.Compare(j.sweep.Below) >= 0 {
		return nil, nil
	}
	if truncated := j.table.Truncated; truncated != nil && event.Version.Compare(*truncated) < 0 {
		stale.Cause = envelope.MissedTruncate
	}
	stale.Version = deleteVersion(event.Version, j.sweep.Below)
	return stale, nil
}

// owns accepts any database unless there is a rival, since the source may have been restored under another name.
func (j *judge) owns(origin envelope.Origin) bool {
	return origin.Connector == j.cfg.Topics.Prefix && origin.Schema == j.table.Schema && origin.Table == j.table.Name &&
		(!j.rival || origin.Database == j.cfg.Database.Name)
}

// ownsFlattened decides for a record that does not name its table.
func (j *judge) ownsFlattened(record *envelope.Record) bool {
	if !j.exclusive || j.rival {
		return false
	}
	if connector := record.Header(connectorHeader); connector != nil {
		return string(connector) == j.cfg.Topics.Prefix
	}
	return record.Topic == j.cfg.Topics.Table(j.table.Schema, j.table.Name)
}

// deleteVersion returns a version above last and not above below. A consumer that guards on versions therefore deletes
// the stale row, and keeps a newer row whose key it holds equal. The second part is above that of last as well,
// for the consumers that guard on source.lsn.
func deleteVersion(last, below envelope.Version) envelope.Version {
	if last.Commit == below.Commit {
		return envelope.Version{Commit: last.Commit, Change: last.Change + 1}
	}
	return envelope.Version{Commit: below.Commit - 1, Change: max(last.Change+1, below.Change)}
}

func envelopeRecord(record *kgo.Record) envelope.Record {
	converted := envelope.Record{Position: envelope.Position{Topic: record.Topic}, Key: record.Key, Value: record.Value}
	for _, header := range record.Headers {
		converted.Headers = append(converted.Headers, envelope.Header{Key: header.Key, Value: header.Value})
	}
	return converted
}

// registryFailed reports whether an error from decoding is the schema registry's fault, and not the record's.
func registryFailed(err error) bool {
	var failure interface{ Temporary() bool }
	return errors.As(err, &failure)
}
