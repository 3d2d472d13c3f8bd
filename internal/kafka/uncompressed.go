package kafka

import "github.com/twmb/franz-go/pkg/kgo"

// Uncompressed is for a client that produces nothing. Any other takes a 4 MB buffer for lz4 as it is made,
// which an idle process then keeps for minutes.
func Uncompressed() kgo.Opt { return kgo.ProducerBatchCompression(kgo.NoCompression()) }
