package offsets

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
)

// kindControl marks a copy of a control record. A table's earlier schemas and floors cannot be had from the source
// again, so the offsets topic keeps them in case the control topic is lost. A [State] does not hold them.
const kindControl = "control"

type backupValue struct {
	Format  int             `json:"format"`
	Control json.RawMessage `json:"control"`
}

// Backup returns the key and value of a control record's copy. It returns false for a record that needs none,
// since every session sends it anew.
func Backup(connector string, controlKey, controlValue []byte) (key, value []byte, ok bool) {
	if !bytes.HasPrefix(controlKey, []byte("table ")) && !bytes.HasPrefix(controlKey, []byte("floor ")) {
		return nil, nil, false
	}
	key, err := json.Marshal(recordKey{Connector: connector, Kind: kindControl, Name: string(controlKey)})
	if err == nil && controlValue != nil {
		value, err = compact(backupValue{Format: Format, Control: controlValue})
	}
	return key, value, err == nil
}

// LoadBackups returns the keys and values of the control records that a connector has copies of, oldest first.
func LoadBackups(ctx context.Context, cfg *config.Source, log *slog.Logger) ([]kgo.Record, error) {
	topic, latest := Topic(cfg.Topics.Prefix), map[string]kgo.Record{}
	_, err := kafka.ReadToEnd(ctx, cfg.Consumer, log, topic, []int32{0}, func(record *kgo.Record) error {
		var key recordKey
		if json.Unmarshal(record.Key, &key) != nil || key.Connector != cfg.Name || key.Kind != kindControl {
			return nil //nolint:nilerr // What we cannot have written is not ours.
		}
		if record.Value == nil {
			delete(latest, key.Name)
			return nil
		}
		var value backupValue
		if err := json.Unmarshal(record.Value, &value); err != nil {
			return fmt.Errorf("the record at offset %d of topic %s is damaged: %w", record.Offset, topic, err)
		}
		latest[key.Name] = kgo.Record{Key: []byte(key.Name), Value: value.Control, Offset: record.Offset}
		return nil
	})
	byOffset := func(a, b kgo.Record) int { return cmp.Compare(a.Offset, b.Offset) }
	return slices.SortedFunc(maps.Values(latest), byOffset), err
}
