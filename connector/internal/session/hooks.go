package session

import (
	"context"
	"fmt"

	"github.com/walpost/walpost/connector/internal/wal"
)

func (s *session) checkReplay(_ context.Context, messages []wal.Message) ([]wal.Message, error) {
	return messages, nil
}

func (s *session) unexpected(_ context.Context, m *wal.Message) error {
	return fmt.Errorf("the server sent a message of type %q, which walpost does not read; remove the option that asks for it from slot.stream.params", m.Kind())
}

func (s *session) noteTruncate(uint32) {}

func (s *session) settleTruncations(context.Context) error {
	s.noteAttachments()
	return nil
}

type continuity struct{}
