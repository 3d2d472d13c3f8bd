// Package sharing finds the other readers of a publication, so that no change to the publication costs them rows.
package sharing

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
)

func publicationLock(publication string) int64 { return postgres.LockKey("publication " + publication) }

// Join keeps [AlterUnshared] in other sessions from changing a publication until [Leave] or the end of conn.
// A connector calls it before it reads the publication, since its slot is created only afterwards.
func Join(ctx context.Context, conn *pgx.Conn, publication string) error {
	if _, err := conn.Exec(ctx, "SELECT pg_advisory_lock_shared($1)", publicationLock(publication)); err != nil {
		return fmt.Errorf("locking publication %s: %w", publication, err)
	}
	return nil
}

// Leave undoes [Join]. A connector calls it once its slot shows that it needs the publication.
func Leave(ctx context.Context, conn *pgx.Conn, publication string) error {
	if _, err := conn.Exec(ctx, "SELECT pg_advisory_unlock_shared($1)", publicationLock(publication)); err != nil {
		return fmt.Errorf("unlocking publication %s: %w", publication, err)
	}
	return nil
}

// Readers returns the slots other than ownSlot that are being read with a publication, and the slots that may
// need the publication. The server does not record a slot's publications. Only a visible START_REPLICATION names them.
func Readers(ctx context.Context, conn *pgx.Conn, publication, ownSlot string) (sure, perhaps []string, err error) {
	const sql = `
		SELECT slot_name, coalesce(a.query, '')
		FROM pg_replication_slots s LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid
		WHERE database = current_database() AND plugin = 'pgoutput' AND slot_name <> $1
			AND NOT (temporary AND starts_with(slot_name, 'walpost_snapshot_'))
		ORDER BY slot_name`
	var slot, statement string
	rows, _ := conn.Query(ctx, sql, ownSlot) // ForEachRow returns the error.
	_, err = pgx.ForEachRow(rows, []any{&slot, &statement}, func() error {
		switch names, known := namesPublication(statement, publication); {
		case !known:
			perhaps = append(perhaps, slot)
		case names:
			sure = append(sure, slot)
		}
		return nil
	})
	if err != nil {
		return nil, nil, fmt.Errorf("listing the slots that may need publication %s: %w", publication, err)
	}
	return sure, perhaps, nil
}

// namesPublication reports whether a walsender's statement names a publication. The answer is not known for another
// kind of statement, for a statement that track_activity_query_size has cut short, or for a name that needs escapes.
func namesPublication(statement, publication string) (names, known bool) {
	const separators = `'", `
	_, options, found := strings.Cut(strings.ToLower(statement), "publication_names")
	if !found || !strings.HasSuffix(strings.TrimRight(options, "; "), ")") ||
		strings.ContainsAny(publication, separators) {
		return false, false
	}
	for word := range strings.FieldsFuncSeq(options, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if strings.EqualFold(word, publication) {
			return true, true
		}
	}
	return false, true
}

// AlterUnshared runs a statement that changes what a publication sends, unless another slot or a starting connector
// may need the publication as it is. It reports whether it ran the statement.
func AlterUnshared(ctx context.Context, conn *pgx.Conn, publication, ownSlot, statement string) (bool, error) {
	var done bool
	err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		// The application's statements queue behind DDL that waits for a lock, and walpost may be the synchronous
		// standby.
		if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '250ms'; SET LOCAL synchronous_commit = local"); err != nil {
			return err
		}
		var alone bool
		err := tx.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1)", publicationLock(publication)).Scan(&alone)
		if err != nil || !alone {
			return err
		}
		sure, perhaps, err := Readers(ctx, conn, publication, ownSlot)
		if err != nil || len(sure)+len(perhaps) > 0 {
			return err
		}
		done = true
		return conn.PgConn().Exec(ctx, statement).Close()
	})
	return done && err == nil, err
}
