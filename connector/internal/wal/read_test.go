package wal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"pgregory.net/rapid"

	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

func frame(lsn uint64, data []byte) []byte {
	body := append(binary.BigEndian.AppendUint64([]byte{'w'}, lsn), make([]byte, 16)...)
	encoded, _ := (&pgproto3.CopyData{Data: append(body, data...)}).Encode(nil)
	return encoded
}

// piped returns a stream that reads what is written to the other end.
func piped() (*Stream, net.Conn) {
	client, server := net.Pipe()
	socket := &pacedSocket{Conn: client, patience: time.Minute}
	s := &Stream{conn: socket, socket: socket, full: make(chan *Block, 1), empty: make(chan *Block, 1), nudge: make(chan struct{}, 1)}
	s.empty <- &Block{}
	return s, server
}

func TestMessagesSurviveAnyCutsAndSizes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{1, 100, blockSize / 3, blockSize - 30, blockSize - 29, blockSize + 1}), 1, 5).Draw(t, "sizes")
		var wire []byte
		for i, size := range sizes {
			wire = append(wire, frame(uint64(i), bytes.Repeat([]byte{byte('A' + i)}, size))...)
		}
		cuts := rapid.SliceOfN(rapid.SampledFrom([]int{1, 4, 30, 130, blockSize}), 0, 4).Draw(t, "cuts")

		s, server := piped()
		ctx, cancel := context.WithCancel(context.Background())
		ended := make(chan error, 2)
		go func() { ended <- s.read(ctx) }()
		go func() {
			for _, cut := range append(cuts, len(wire)) {
				n, _ := server.Write(wire[:min(cut, len(wire))])
				wire = wire[n:]
			}
			ended <- nil
		}()
		defer func() {
			cancel()
			s.Close()
			if err := errors.Join(<-ended, <-ended); err != nil {
				t.Error(err)
			}
		}()
		for next := 0; next < len(sizes); {
			block := <-s.Blocks()
			for _, m := range block.Messages {
				if m.LSN != offsets.LSN(next) || !bytes.Equal(m.data, bytes.Repeat([]byte{byte('A' + next)}, sizes[next])) {
					t.Fatalf("message %d came as %s with %d bytes", next, m.LSN, len(m.data))
				}
				next++
			}
			s.Release(block)
		}
	})
}

func TestTheServersLastWordsAreTheError(t *testing.T) {
	s, server := piped()
	go func() {
		words, _ := (&pgproto3.ErrorResponse{Severity: "FATAL", Code: "57P01"}).Encode(frame(1, []byte("B")))
		_, _ = server.Write(words)
		server.Close()
	}()
	if err := s.read(t.Context()); postgres.Code(err) != "57P01" {
		t.Errorf("got %v", err)
	}
}

func TestAHugeLengthIsRefusedBeforeMemoryIsTaken(t *testing.T) {
	if _, err := (&Stream{}).split(&Block{}, []byte("d\x7f\xff\xff\xff")); !errors.Is(err, errMalformed) {
		t.Errorf("got %v", err)
	}
}

func FuzzMessages(f *testing.F) {
	for _, data := range []string{
		"B\x00\x00\x00\x00\x00\x00\x00\x09\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x07",
		"R\x00\x00\x40\x00public\x00t\x00d\x00\x01\x01id\x00\x00\x00\x00\x17\xff\xff\xff\xff",
		"U\x00\x00\x40\x00K\x00\x01t\x00\x00\x00\x011N\x00\x01u",
		"D\x00\x00\x40\x00O\x00\x01n",
		"T\x00\x00\x00\x01\x00\x00\x00\x40\x00",
		"M\x01\x00\x00\x00\x00\x00\x00\x00\x09p\x00\x00\x00\x00\x02hi",
		"O\x00\x00\x00\x00\x00\x00\x00\x09east\x00",
	} {
		f.Add(frame(9, []byte(data)))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		var block Block
		rest, err := (&Stream{log: slog.New(slog.DiscardHandler)}).split(&block, wire)
		if size, sizeErr := frameSize(rest); err == nil && (!bytes.HasSuffix(wire, rest) || (sizeErr == nil && size <= len(rest))) {
			t.Errorf("%q is left of %q", rest, wire)
		}
		for i := range block.Messages {
			m := &block.Messages[i]
			if m.Kind() == Keepalive {
				continue
			}
			_, beginErr := m.Transaction()
			_, relationErr := m.Relation()
			_, _, originErr := m.Origin()
			_, truncateErr := m.Truncated()
			_, logicalErr := m.Logical()
			_, _, _, typeErr := m.Type()
			var change Change
			changeErr := m.Change(&change)
			for _, err := range []error{beginErr, relationErr, originErr, truncateErr, logicalErr, typeErr, changeErr} {
				if err != nil && !errors.Is(err, errMalformed) {
					t.Errorf("an error of no known kind: %v", err)
				}
			}
			if changeErr == nil && change.Before == nil && change.After == nil {
				t.Error("a change without a row was accepted")
			}
		}
	})
}
