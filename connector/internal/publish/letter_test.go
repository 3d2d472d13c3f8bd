package publish

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestLettersFitTheirTopicAndJoinToTheValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(most int) []byte {
		data := make([]byte, random.IntN(most))
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		return data
	}
	for range 200 {
		topic := &Topic{Name: "dead", Limit: 10_000 + random.IntN(10_000)}
		record := &kgo.Record{Topic: "orders", Key: some(8000), Value: some(200_000), Headers: []kgo.RecordHeader{{Key: "h", Value: some(8000)}}}
		letters, err := Letters(record, topic, "shop", strings.Repeat("é", random.IntN(3000)))
		if err != nil {
			t.Fatal(err)
		}
		var joined []byte
		for i, letter := range letters {
			joined = append(joined, letter.Value...)
			if size := Size(letter.Key, letter.Value, letter.Headers); size > topic.Limit {
				t.Fatalf("a letter takes %d bytes of %d", size, topic.Limit)
			}
			if got, want := string(letter.Headers[len(letter.Headers)-1].Value), fmt.Sprintf("%d/%d", i+1, len(letters)); got != want {
				t.Fatalf("got part %s, want %s", got, want)
			}
		}
		if !bytes.Equal(joined, record.Value) {
			t.Fatalf("%d letters do not join to the %d bytes of the value", len(letters), len(record.Value))
		}
	}
}

func TestTopicThatCannotHoldLettersIsRefusedWithItsSetting(t *testing.T) {
	for setting, topic := range map[string]*Topic{"cleanup.policy": {Compacted: true, Limit: 1 << 20}, "max.message.bytes": {Limit: 200}} {
		if _, err := Letters(&kgo.Record{Value: []byte("v")}, topic, "shop", "why"); err == nil || !strings.Contains(err.Error(), setting) {
			t.Errorf("got %v, want an error that names %s", err, setting)
		}
	}
}
