package wal

import (
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// undefinedObject is the SQLSTATE with which PostgreSQL 17 and earlier end a stream that lacks its publication.
const undefinedObject = "42704"

// Fatal reports whether the server has ended the stream with a [NoPublication] message.
func (m *Message) Fatal() bool { return len(m.data) > 1 }

// notice handles an ErrorResponse or a NoticeResponse. A missing publication becomes a message of the block, so that
// the loop meets it in order and stores no position beyond it. Any other error is returned, and any other notice is
// logged.
func (s *Stream) notice(block *Block, kind byte, body []byte) error {
	var response pgproto3.ErrorResponse // A notice has the same fields.
	if err := response.Decode(body); err != nil {
		return errMalformed
	}
	switch {
	case kind == 'E' && (block == nil || response.Code != undefinedObject):
		return pgconn.ErrorResponseToPgError(&response)
	case kind == 'E':
		block.Messages = append(block.Messages, Message{data: []byte{byte(NoPublication), kind}})
		return nil
	case block != nil && response.Routine == "LoadPublications": // The text depends on lc_messages.
		block.Messages = append(block.Messages, Message{data: []byte{byte(NoPublication)}})
	}
	s.log.Warn("the walsender warns", "warning", response.Message, "detail", response.Detail, "code", response.Code)
	return nil
}
