package config

import (
	"strings"

	"github.com/walpost/walpost/envelope"
)

// This file has what both the connector and the set-up SQL make of the settings.

// SignalTableColumns follows the name in the statement that creates a signal table.
const SignalTableColumns = "(id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text)"

// TablePrivileges lists what a connector that writes watermarks needs on the signal table.
func (s *Signals) TablePrivileges() string {
	if s.DeleteWatermarks {
		return "INSERT, SELECT, DELETE"
	}
	return "INSERT"
}

// PublishesChanges reports whether a new publication has updates and deletes. Only one with neither accepts keyless
// tables, so only that is worth narrowing to. Truncates are always published: skipped or not, the sink must hear of them.
func (s *Source) PublishesChanges() bool {
	return !s.Events.Skipped[envelope.OpUpdate] || !s.Events.Skipped[envelope.OpDelete] || s.Signals.DeleteWatermarks
}

// PublicationOptions returns the WITH clause of a new publication, after a space, or "".
func (s *Source) PublicationOptions(further ...string) string {
	var set []string
	if !s.PublishesChanges() {
		set = append(set, "publish = 'insert, truncate'")
	}
	if s.Publication.ViaRoot {
		set = append(set, "publish_via_partition_root = true")
	}
	set = append(set, further...)
	if len(set) == 0 {
		return ""
	}
	return " WITH (" + strings.Join(set, ", ") + ")"
}

// IndexName returns the name of the rule's index. Debezium pastes it into SQL, where it is folded unless it is quoted.
func (r *IdentityRule) IndexName() string {
	if name, quoted := strings.CutPrefix(r.Index, `"`); quoted {
		return strings.ReplaceAll(strings.TrimSuffix(name, `"`), `""`, `"`)
	}
	return strings.ToLower(r.Index)
}

// Clause returns the words that follow REPLICA IDENTITY.
func (r *IdentityRule) Clause() string {
	if r.Kind == IdentityIndex {
		return `USING INDEX "` + strings.ReplaceAll(r.IndexName(), `"`, `""`) + `"`
	}
	return string(r.Kind)
}
