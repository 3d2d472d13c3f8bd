package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/monitor"
)

// format is that of the records in the workers' topic. A reader passes over kinds and fields that it does not know,
// so only a change that would mislead it needs a higher one.
const format = 1

var errNewerFormat = errors.New("it was written by a newer walpost; upgrade this one")

type kind string

const (
	connectorKind kind = "connector"
	pulseKind     kind = "pulse"
	reportKind    kind = "report"
	restoredKind  kind = "restored"
	topicKind     kind = "topic"
)

// key is a record's key. Which fields it has depends on the kind.
type key struct {
	Kind      kind   `json:"kind"`
	Connector string `json:"connector,omitempty"`
	// Process tells apart two workers with one address, and a worker from its earlier self.
	Process  string `json:"process,omitempty"`
	Tracking string `json:"tracking,omitempty"`
	Topic    string `json:"topic,omitempty"`
}

// value is a record's value, which has the one part that the key's kind names. That of a topic has none.
type value struct {
	Format    int     `json:"format"`
	Connector *wish   `json:"connector,omitempty"`
	Pulse     *pulse  `json:"pulse,omitempty"`
	Report    *report `json:"report,omitempty"`
	// Restored counts the times that workers have restored the topic from memory.
	Restored int `json:"restored,omitempty"`
}

// wish is what the API's users want of a connector. One that is in a [view] never changes.
type wish struct {
	Config map[string]string `json:"config"`
	State  state             `json:"state"`
	// Each of these is a random text. A new Run restarts every copy, a new Retry those in trouble,
	// and a new Tracking empties the list of topics.
	Run      string `json:"run"`
	Retry    string `json:"retry,omitempty"`
	Tracking string `json:"tracking"`
}

func (w *wish) get(property string) string { return strings.TrimSpace(w.Config[property]) }

func (w *wish) plugin() config.Plugin {
	return config.FindPlugin(config.ConnectorPlugins(), w.Config["connector.class"])
}

func (w *wish) isSink() bool { return w.plugin().Type == config.SinkPlugin }

// pulse shows that a worker is alive.
type pulse struct {
	Address string `json:"address"`
	// heard is when it came, by this machine's clock.
	heard time.Time
}

// report is how one worker's copy of a connector is doing.
type report struct {
	Run   string        `json:"run"`
	Retry string        `json:"retry,omitempty"`
	State monitor.State `json:"state"`
	Trace string        `json:"trace,omitempty"`
	// Stopping is set for a copy that was told to stop, and has not yet done so.
	Stopping bool `json:"stopping,omitempty"`
}

func (r report) inTrouble() bool { return r.State == monitor.Failed || r.State == monitor.Stalled }

// encode makes a record. A nil value makes a tombstone.
func encode(k key, v *value) *kgo.Record {
	record := &kgo.Record{Key: compactJSON(k)}
	if v != nil {
		v.Format = format
		record.Value = compactJSON(v)
	}
	return record
}

// connectorRecord makes a connector's record, or its tombstone if spec is nil.
func connectorRecord(name string, spec *wish) *kgo.Record {
	k := key{Kind: connectorKind, Connector: name}
	if spec == nil {
		return encode(k, nil)
	}
	return encode(k, &value{Connector: spec})
}

func compactJSON(v any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // All that is given here consists of strings, numbers and valid JSON.
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// view is what the topic says, up to some offset.
type view struct {
	wishes  map[string]*wish
	pulses  map[string]pulse
	reports map[key]report
	topics  map[key]bool
	// offsets has the offset of each connector's record.
	offsets  map[string]int64
	restored int
}

func newView() *view {
	return &view{
		wishes: map[string]*wish{}, pulses: map[string]pulse{}, reports: map[key]report{}, topics: map[key]bool{},
		offsets: map[string]int64{},
	}
}

// apply takes in one record. Its error quotes nothing of the record, which may hold secrets.
func (v *view) apply(record *kgo.Record, heard time.Time) error {
	var k key
	if json.Unmarshal(record.Key, &k) != nil || k.Kind == "" {
		return errors.New("its key is not one of walpost's")
	}
	if record.Value == nil {
		v.remove(k)
		return nil
	}
	var val value
	err := json.Unmarshal(record.Value, &val) // A field that does not fit leaves the others read.
	switch {
	case val.Format > format:
		return fmt.Errorf("its format is %d: %w", val.Format, errNewerFormat)
	case err != nil || val.Format < 1:
		return errors.New("its value is not one of walpost's")
	case k.Kind == connectorKind && val.Connector != nil:
		v.wishes[k.Connector], v.offsets[k.Connector] = val.Connector, record.Offset
	case k.Kind == pulseKind && val.Pulse != nil:
		v.pulses[k.Process] = pulse{val.Pulse.Address, heard}
	case k.Kind == reportKind && val.Report != nil:
		v.reports[k] = *val.Report
	case k.Kind == topicKind:
		v.topics[k] = true
	case k.Kind == restoredKind:
		v.restored = val.Restored
	}
	return nil
}

func (v *view) remove(k key) {
	switch k.Kind {
	case connectorKind:
		delete(v.wishes, k.Connector)
		delete(v.offsets, k.Connector)
	case pulseKind:
		delete(v.pulses, k.Process)
	case reportKind:
		delete(v.reports, k)
	case topicKind:
		delete(v.topics, k)
	case restoredKind:
	}
}
