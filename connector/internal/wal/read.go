package wal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

const (
	blockSize = 512 << 10
	// quietSize is that of the buffers of a stream which has not been busy for quietAfter. Many may share a process.
	quietSize  = 16 << 10
	quietAfter = 15 * time.Second
	// maxFrame is above any message that PostgreSQL can build.
	maxFrame = 1<<30 + 1<<10
	// frameHeader is a protocol message's type and length.
	frameHeader = 5
)

var errMalformed = errors.New("the server sent a malformed message")

// Block is the messages that arrived together.
type Block struct {
	Messages []Message
	buffer   []byte
}

// begin sends START_REPLICATION, and reads no further than the answer.
func (s *Stream) begin(ctx context.Context, from pglogrepl.LSN, arguments []string) error {
	defer context.AfterFunc(ctx, s.hangUp)()
	command, err := (&pgproto3.Query{String: fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (%s)",
		postgres.Identifier(s.cfg.Slot.Name), from, strings.Join(arguments, ", "))}).Encode(nil)
	if err != nil {
		return err
	}
	if _, err := s.conn.Write(command); err != nil {
		return err
	}
	for {
		frame := make([]byte, frameHeader)
		if err := s.readFull(frame); err != nil {
			return err
		}
		size, err := frameSize(frame)
		if err != nil {
			return err
		}
		body := make([]byte, size-frameHeader)
		if err := s.readFull(body); err != nil {
			return err
		}
		switch frame[0] {
		case 'W': // CopyBothResponse
			return nil
		case 'E', 'N':
			if err := s.notice(nil, frame[0], body); err != nil {
				return err
			}
		}
	}
}

func (s *Stream) readFull(p []byte) error {
	for len(p) > 0 {
		n, err := s.conn.Read(p)
		if p = p[n:]; err != nil && !errors.Is(err, drainedError{}) {
			return err
		}
	}
	return nil
}

// read fills blocks, and hands each over as soon as it is full or the socket has no more.
func (s *Stream) read(ctx context.Context) error {
	var partial []byte // the start of a frame, at the end of the previous block
	size, busyAt := quietSize, time.Time{}
	for {
		var block *Block
		select {
		case block = <-s.empty:
		case <-ctx.Done():
			return nil
		}
		// A block that grew for a huge row is not kept.
		if len(block.buffer) != size {
			block.buffer, block.Messages = make([]byte, size), nil
		}
		rest, err := s.fill(block, copy(block.buffer, partial))
		if err == nil {
			err = s.guard.check(ctx)
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		partial = append(partial[:0], rest...)
		const many = 32 // messages
		if len(rest) > 0 || len(block.Messages) > many || len(block.buffer) > size {
			size, busyAt = blockSize, time.Now()
		} else if time.Since(busyAt) > quietAfter {
			size = quietSize
		}
		s.socket.size = size
		s.full <- block
	}
}

// fill reads into block, whose first n bytes are there already, until it has a message. It returns the bytes that
// follow the last whole frame, which are fewer than a block holds.
func (s *Stream) fill(block *Block, n int) ([]byte, error) {
	block.Messages = block.Messages[:0]
	for {
		read, err := s.conn.Read(block.buffer[n:])
		n += read
		if err == nil && n < len(block.buffer) {
			continue
		}
		// What came before a hang-up may say why.
		rest, frameErr := s.split(block, block.buffer[:n])
		switch {
		case frameErr != nil:
			return nil, frameErr
		case err != nil && !errors.Is(err, drainedError{}):
			return nil, err
		case len(block.Messages) > 0:
			return rest, nil
		}
		if size, err := frameSize(rest); err == nil && size > len(block.buffer) {
			block.buffer = make([]byte, size)
		}
		n = copy(block.buffer, rest)
	}
}

// split adds the messages in the whole frames of data to block, and returns what is left.
func (s *Stream) split(block *Block, data []byte) ([]byte, error) {
	for len(data) >= frameHeader {
		size, err := frameSize(data)
		if err != nil {
			return nil, err
		} else if size > len(data) {
			break
		}
		kind, body := data[0], data[frameHeader:size:size]
		data = data[size:]
		switch {
		case kind == 'd' && len(body) > 25 && body[0] == 'w':
			block.Messages = append(block.Messages, Message{
				LSN: offsets.LSN(binary.BigEndian.Uint64(body[1:])), sent: int64(binary.BigEndian.Uint64(body[17:])), data: body[25:],
			})
		case kind == 'd' && len(body) == 18 && body[0] == 'k':
			block.Messages = append(block.Messages, Message{LSN: offsets.LSN(binary.BigEndian.Uint64(body[1:]))})
			if body[17] != 0 {
				s.statusDue()
			}
		case kind == 'd':
			return nil, errMalformed
		case kind == 'E' || kind == 'N':
			if err := s.notice(block, kind, body); err != nil {
				return nil, err
			}
		case kind == 'c' || kind == 'C': // CopyDone and CommandComplete
			return nil, fmt.Errorf("the server ended the stream: %w", io.EOF)
		}
	}
	return data, nil
}

func frameSize(data []byte) (int, error) {
	if len(data) < frameHeader {
		return 0, io.ErrUnexpectedEOF
	}
	length := binary.BigEndian.Uint32(data[1:])
	if length < 4 || length > maxFrame {
		return 0, errMalformed
	}
	return 1 + int(length), nil
}
