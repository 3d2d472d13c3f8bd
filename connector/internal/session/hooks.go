package session

import (
	"context"
)

func (s *session) noteTruncate(uint32) {}

func (s *session) settleTruncations(context.Context) error {
	s.noteAttachments()
	return nil
}
