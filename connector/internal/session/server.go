package session

import (
	"context"
	"fmt"
	"time"

	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/envelope"
)

// announceServer tells sinks which database the connector reads, so that no sink writes into that database.
func (s *session) announceServer(ctx context.Context) error {
	server := envelope.Server{Connector: s.cfg.Name, Prefix: s.cfg.Topics.Prefix, Database: s.cfg.Database.Name}
	if err := s.conn.QueryRow(ctx, "SELECT pg_postmaster_start_time()").Scan(&server.Started); err != nil {
		return fmt.Errorf("asking the source when it started: %w", err)
	}
	if s.stream != nil {
		server.Slot, server.SystemID = s.state.Slot, s.state.SystemID
	} else {
		// Without a replication connection only this function has the ID, and a hosted service may withhold it.
		err := s.conn.QueryRow(ctx, "SELECT system_identifier::text FROM pg_control_system()").Scan(&server.SystemID)
		if err != nil && !query.Denied(err) {
			return fmt.Errorf("asking the source for its system ID: %w", err)
		}
	}
	value, err := envelope.Control{Server: &server}.Encode()
	if err != nil {
		return fmt.Errorf("encoding the source's identity: %w", err)
	}
	s.batch.Add(envelope.ControlTopic(s.cfg.Topics.Prefix), []byte("server "+s.cfg.Name), value, nil, time.Now())
	return nil
}
