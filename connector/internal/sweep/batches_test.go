package sweep

import (
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzBatchGivesTheRecordsThatTheClientReads(f *testing.F) {
	var records []byte
	for i, value := range [][]byte{[]byte("row"), nil, {}} {
		record := kmsg.Record{OffsetDelta: int32(i), Key: []byte("key"), Value: value, Headers: make([]kmsg.Header, 2-i)}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		records = record.AppendTo(records)
	}
	f.Add(records, uint8(3))
	f.Fuzz(func(t *testing.T, records []byte, count uint8) {
		batch := kmsg.RecordBatch{Magic: 2, NumRecords: int32(count), LastOffsetDelta: int32(count), Records: records}
		text := batch.AppendTo(nil)
		binary.BigEndian.PutUint32(text[lengthEnd-4:], uint32(len(text)-lengthEnd))
		binary.BigEndian.PutUint32(text[checksumEnd-4:], crc32.Checksum(text[checksumEnd:], castagnoli))
		answer := kmsg.FetchResponseTopicPartition{RecordBatches: text}
		client, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &answer, kgo.DefaultDecompressor(), nil)
		var got []kgo.Record
		_, err := newBatchReader().read("topic", answer, 0, func(record *kgo.Record) error {
			got = append(got, *record)
			return nil
		})
		if len(client.Records) != int(count) {
			return // The batch is malformed, and only must not cause a panic.
		}
		if err != nil || len(got) != len(client.Records) {
			t.Fatalf("got %d of %d records: %v", len(got), count, err)
		}
		for i, want := range client.Records {
			if g := got[i]; g.Offset != want.Offset || string(g.Key) != string(want.Key) || len(g.Headers) != len(want.Headers) ||
				string(g.Value) != string(want.Value) || (g.Value == nil) != (want.Value == nil) {
				t.Errorf("got %+v, want %+v", g, want)
			}
		}
	})
}
