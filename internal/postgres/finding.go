package postgres

import (
	"strings"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
)

// ConnectionFinding takes apart an error of [Connect] or [ConnectReplication].
func ConnectionFinding(db config.Database, err error) finding.Finding {
	f := finding.FromError(finding.Connection, "database.hostname", err)
	role := Identifier(db.User)
	server := furthest(err)
	switch {
	case server == nil:
	case server.Code == "28P01":
		f.Property = "database.password"
	case server.Code == "3D000":
		f.Property = "database.dbname"
	case server.Code == notAdmitted:
		f.Property = "database.user"
	case server.Code == InsufficientPrivilege && server.Routine == "CheckMyDatabase":
		f.Check, f.Property, f.Cure = finding.Grants, "database.user", "have an administrator run"
		f.SQL = []string{"GRANT CONNECT ON DATABASE " + Identifier(db.Name) + " TO " + role + ";"}
	case server.Code == InsufficientPrivilege:
		f.Check, f.Property, f.Problem = finding.Grants, "database.user", "role "+role+" may not open a replication connection"
		f.Cure, f.SQL = "have an administrator run (on Amazon RDS: GRANT rds_replication TO "+role+")", []string{"ALTER ROLE " + role + " REPLICATION;"}
	case server.Code == "53300" && strings.Contains(server.Message, "max_wal_senders"):
		f.Check, f.Cure = finding.Server, "end a replication connection (see pg_stat_replication), or raise max_wal_senders"
	}
	if db.IsTarget {
		f.Property = "connection.url"
	}
	return f
}
