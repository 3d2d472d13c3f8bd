package pgsink

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/request"
)

// rebuild says that the target of a topic may lack changes, or have rows that are gone, until the connector has read
// the table again. It is a row of the rebuilds table, which all instances share, and ends with the floor that answers
// its request. The sink goes on applying the topic meanwhile.
type rebuild struct {
	topic, cause string
	// age is how long ago the target was last known to be complete.
	age time.Duration
	// optional is set if the topic is being replayed, which is all that can be done where no connector takes requests.
	optional bool

	// request is an ID. Each new loss gets a new ID, since only a read that begins later makes up for the loss.
	request string
	// above is a version that the rows must exceed.
	above envelope.Version
	// asks counts how often the request has been sent. waited is the time since the last of those, or since the loss.
	asks   int
	waited time.Duration
	// advice is set while the sink cannot ask, or has asked more than once.
	advice    string
	hasTarget bool
}

func (b books) openRebuild(ctx context.Context, conn *pgx.Conn, r rebuild) error {
	_, err := conn.Exec(ctx, `
		INSERT INTO `+b.rebuilds+` AS r (sink, topic, cause, complete_at, optional, request, above_commit, above_change)
		VALUES (`+b.sink+`, $1, $2, now() - $3::interval, $4, $5, $6, $7)
		ON CONFLICT (sink, topic) DO UPDATE SET cause = excluded.cause, request = excluded.request, asks = 0,
			asked_at = now(), advice = '', complete_at = least(r.complete_at, excluded.complete_at),
			optional = r.optional AND excluded.optional,
			(above_commit, above_change) = (SELECT * FROM (VALUES (r.above_commit, r.above_change),
				(excluded.above_commit, excluded.above_change)) v ORDER BY 1 DESC, 2 DESC LIMIT 1)`,
		r.topic, r.cause, r.age, r.optional, "sink-"+rand.Text(), r.above.Commit, r.above.Change)
	return err
}

func (b books) closeRebuild(r rebuild) string {
	return fmt.Sprintf("DELETE FROM %s WHERE sink = %s AND topic = %s AND request = %s;",
		b.rebuilds, b.sink, postgres.Literal(r.topic), postgres.Literal(r.request))
}

// readRebuilds returns the sink's rebuilds by topic.
func (b books) readRebuilds(ctx context.Context, conn *pgx.Conn) (map[string]rebuild, error) {
	var r rebuild
	rebuilds := map[string]rebuild{}
	rows, _ := conn.Query(ctx, `
		SELECT topic, cause, now() - complete_at, optional, request, above_commit, above_change, asks, now() - asked_at,
			advice, EXISTS (SELECT FROM `+b.tables+` t WHERE (t.sink, t.topic) = (r.sink, r.topic))
		FROM `+b.rebuilds+` r WHERE sink = `+b.sink)
	_, err := pgx.ForEachRow(rows, []any{
		&r.topic, &r.cause, &r.age, &r.optional, &r.request, &r.above.Commit, &r.above.Change, &r.asks, &r.waited,
		&r.advice, &r.hasTarget,
	}, func() error {
		rebuilds[r.topic] = r
		return nil
	})
	return rebuilds, err
}

// due reports whether it is time to send the request again. Nothing tells a request that was lost from a read that
// takes long, but the connector ignores the repeats of a request that it is working on.
func (r rebuild) due() bool {
	return r.asks == 0 || r.waited >= min(time.Minute<<min(r.asks-1, 6), time.Hour)
}

// announcePause is how long a connector may take to describe a topic that it has just created.
const announcePause = 10 * time.Second

// pursue takes the next step towards the end of a rebuild, and reports whether the rebuild is still open.
func (s *session) pursue(ctx context.Context, r *rebuild, channel *requestChannel) (open bool, err error) {
	prefix, described := s.origins.prefixes[r.topic]
	advice := r.advice
	switch {
	case s.origins.signals[r.topic], !described && r.optional && r.waited > announcePause:
		_, err := s.db.conn.Exec(ctx, s.books.closeRebuild(*r))
		return false, err
	case !described && (r.waited < announcePause || !r.hasTarget):
		return true, nil
	case s.floors.answered(*r):
		advice = ""
	case !described:
		advice, err = s.adviseByHand(ctx, *r, "No walpost connector describes the topic.")
	case r.due() || s.recovery.askAgain:
		advice, err = s.ask(ctx, r, prefix, channel)
	}
	if err != nil {
		return true, err
	}
	return true, s.advise(ctx, r, advice)
}

// advise logs what the user can do for a rebuild, once in a session, and stores that for `walpost status`.
func (s *session) advise(ctx context.Context, r *rebuild, advice string) error {
	switch attrs := []any{"topic", r.topic, "cause", r.cause, "advice", advice}; {
	case advice == "" || advice == s.recovery.advised[r.topic]:
	case r.asks == 0:
		s.log.Error("a table must be read again, and the sink cannot have that done", attrs...)
	default:
		s.log.Warn("still waiting for a table to be read again", attrs...)
	}
	s.recovery.advised[r.topic] = advice
	if advice == r.advice {
		return nil
	}
	r.advice = advice
	_, err := s.db.conn.Exec(ctx, "UPDATE "+s.books.rebuilds+" SET advice = $3 WHERE sink = $1 AND request = $2",
		s.cfg.Name, r.request, advice)
	return err
}

// ask sends a rebuild's request. It returns what the user must do first, or can do if no answer ever comes.
func (s *session) ask(ctx context.Context, r *rebuild, prefix string, channel *requestChannel) (string, error) {
	topic := request.Topic(prefix)
	access, err := channel.access(ctx, topic)
	switch {
	case err != nil:
		return "", err
	case len(access.Lacks(kafka.Write)) > 0:
		refusal := kafka.Refusal(s.cfg.Kafka, kafka.Resource{Kind: "topic", Name: topic}, kafka.Write)
		return "The sink may not write topic " + topic + "; " + refusal.Cure, nil
	case access.Missing && r.waited < announcePause:
		return "", nil
	case access.Missing:
		return "Topic " + topic + " does not exist; start the connector, with this release of walpost", nil
	}
	if r.asks == 0 {
		if r.above, err = s.highestVersion(ctx, *r); err != nil {
			return "", err
		}
	}
	asked := request.Request{ID: r.request, Topics: []string{r.topic}, Cause: "sink " + s.cfg.Name + ": " + r.cause}
	if r.above != (envelope.Version{}) {
		asked.Above = &r.above
	}
	if err := channel.send(ctx, asked.Record(prefix)); err != nil {
		return fmt.Sprintf("The sink cannot write topic %s, and keeps trying: %v", topic, err), ctx.Err()
	}
	if r.asks == 0 {
		s.log.Warn("asked the connector to read a table again",
			"topic", r.topic, "cause", r.cause, "request", r.request)
	}
	_, err = s.db.conn.Exec(ctx, "UPDATE "+s.books.rebuilds+
		" SET asks = asks + 1, asked_at = now(), above_commit = $3, above_change = $4 WHERE sink = $1 AND request = $2",
		s.cfg.Name, r.request, r.above.Commit, r.above.Change)
	first := r.asks == 0 || r.asks == 1 && !r.due()
	r.asks, r.waited = r.asks+1, 0
	if err != nil || first {
		return "", err
	}
	return s.adviseByHand(ctx, *r, "The connector must be running, and a large table takes time. "+
		"What follows is only for a table that walpost no longer captures, as after a release to Debezium.")
}

// highestVersion returns the highest version with which the sink could refuse an event of a topic.
func (s *session) highestVersion(ctx context.Context, r rebuild) (envelope.Version, error) {
	targets, err := s.books.targets(ctx, s.db.conn, "topic = "+postgres.Literal(r.topic))
	if err != nil {
		return r.above, err
	}
	highest := later(r.above, s.floors.highest(r.topic))
	for _, t := range targets {
		var booked, newest envelope.Version
		err := s.db.conn.QueryRow(ctx, `SELECT floor_commit, floor_change FROM `+s.books.tables+` WHERE id = $1
			UNION ALL SELECT pruned_commit, pruned_change FROM `+s.books.tables+` WHERE id = $1
			UNION ALL SELECT version_commit, version_change FROM `+s.books.absent+` WHERE table_id = $1
			ORDER BY 1 DESC, 2 DESC LIMIT 1`, t.id).Scan(&booked.Commit, &booked.Change)
		if err == nil && t.hasVersions {
			newest, _, err = newestVersion(ctx, s.db.conn, t.target)
		}
		if err != nil {
			return highest, err
		}
		highest = later(highest, later(booked, newest))
	}
	return highest, nil
}

func later(a, b envelope.Version) envelope.Version {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}

// adviseByHand returns the steps that do the work of a request and its floor. The first makes every row older than any
// event, the snapshot renews the rows that exist, and the last removes the others. No step removes a row that is right.
func (s *session) adviseByHand(ctx context.Context, r rebuild, why string) (string, error) {
	targets, err := s.books.targets(ctx, s.db.conn, "topic = "+postgres.Literal(r.topic))
	var before, after []string
	for _, t := range targets {
		settings := s.cfg.Table(t.schema, t.name)
		if !t.hasVersions || settings.Write != config.WriteUpsert {
			continue
		}
		before = append(before,
			fmt.Sprintf("UPDATE %s SET (%s) = (0, 0);", t.target, versionColumns),
			fmt.Sprintf("DELETE FROM %s WHERE table_id = %d;", s.books.absent, t.id),
			fmt.Sprintf("UPDATE %s SET (floor_commit, floor_change, pruned_commit, pruned_change) = (0, 0, 0, 0) "+
				"WHERE id = %d;", s.books.tables, t.id))
		switch stale := " WHERE " + config.CommitColumn + " = 0;"; settings.Delete {
		case config.DeleteSoft:
			after = append(after, "UPDATE "+t.target+" SET "+config.DeletedColumn+" = true"+stale)
		case config.DeleteHard:
			after = append(after, "DELETE FROM "+t.target+stale)
		case config.DeleteIgnore:
		}
	}
	row := " WHERE sink = " + s.books.sink + " AND topic = " + postgres.Literal(r.topic) + ";"
	advice := why + " "
	if len(before) > 0 {
		if r.asks > 0 { // The floor of a read that is under way would remove the rows that it has renewed so far.
			before = slices.Insert(before, 0, "UPDATE "+s.books.rebuilds+" SET request = request || '+'"+row)
		}
		advice += "Once the sink has caught up, run on the target: " + strings.Join(before, " ") + " "
	}
	return s.db.readable(advice + "Have the topic's writer take a snapshot of the table, as Debezium does at an " +
		"execute-snapshot signal. Once the sink has applied all of that, run on the target: " +
		strings.Join(append(after, "DELETE FROM "+s.books.rebuilds+row), " ")), err
}
