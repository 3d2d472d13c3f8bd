package kafka

import (
	"bytes"
	"errors"
	"sync"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// compression returns the option for a value of compression.type.
func compression(name string) kgo.Opt {
	switch name {
	case "none":
		return kgo.ProducerBatchCompression(kgo.NoCompression())
	case "gzip":
		return kgo.ProducerBatchCompression(kgo.GzipCompression())
	case "snappy":
		return kgo.ProducerBatchCompression(kgo.SnappyCompression())
	case "zstd":
		return kgo.ProducerBatchCompression(kgo.ZstdCompression())
	default:
		return kgo.WithCompressor(lz4Compressor{})
	}
}

// lz4Compressor writes frames as Java's client does: in small blocks, and without a checksum, since the batch has one.
// franz-go's own have blocks of 4 MB, for which every client, the broker and every consumer must keep buffers.
type lz4Compressor struct{}

var lz4Writers = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}

// Compress implements [kgo.Compressor].
func (lz4Compressor) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	w := lz4Writers.Get().(*lz4.Writer)
	defer lz4Writers.Put(w)
	w.Reset(dst)
	optionErr := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	_, writeErr := w.Write(src)
	if errors.Join(optionErr, writeErr, w.Close()) != nil {
		return nil, kgo.CodecError
	}
	return dst.Bytes(), kgo.CodecLz4
}
