package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// The values of pg_class.relreplident that give a table an identity.
const (
	identityDefault = 'd'
	identityIndex   = 'i'
	identityFull    = 'f'
)

// definition is what the system catalogs say of a table at one moment.
type definition struct {
	schema, name string
	identity     byte
	partitioned  bool
	attributes   []attribute
	indexes      []index // the unique ones, the primary key first and the rest by name

	columnList []int16 // the publication's; empty for all columns
	rowFilter  string
	// generated holds the values of attgenerated that are sent without a column list.
	generated string
}

type attribute struct {
	Number    int16
	Name      string
	TypeOID   uint32
	TypeMod   int32
	NotNull   bool
	Generated string
	Default   string
	// Deterministic is nil without a collation.
	Deterministic *bool
}

type index struct {
	Columns                                []int16 // without those of INCLUDE
	Primary, Identity, Partial, Deferrable bool
	Since                                  uint32
}

const (
	tableQuery = `
		SELECT n.nspname, c.relname, c.relreplident, c.relkind = 'p'
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = $1`
	attributesQuery = `
		SELECT attnum, attname, atttypid, atttypmod, attnotnull, attgenerated::text,
			coalesce(CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) END, ''),
			(SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation)
		FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
		WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
		ORDER BY attnum`
	indexesQuery = `
		SELECT (indkey::int2[])[0:indnkeyatts - 1], indisprimary, indisreplident, indpred IS NOT NULL, NOT indimmediate,
			coalesce((SELECT xmin FROM pg_constraint WHERE (conrelid, conindid) = (indrelid, indexrelid) AND contype IN ('p', 'u')),
				pg_index.xmin)::text::oid
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE indrelid = $1 AND indisunique AND (indisvalid OR indisprimary) AND indexprs IS NULL
		ORDER BY indisprimary DESC, c.relname`
	// The view pg_publication_tables would list the whole publication for each table. A row filter does not
	// count if the table's whole schema is published too. pubgencols exists since PostgreSQL 18.
	publicationQuery = `
		SELECT r.prattrs::int2[],
			coalesce(CASE WHEN $3 AND NOT EXISTS (
				SELECT FROM pg_publication_namespace JOIN pg_class c ON c.relnamespace = pnnspid
				WHERE pnpubid = p.oid AND c.oid = $1
			) THEN pg_get_expr(r.prqual, r.prrelid) END, ''),
			coalesce(to_jsonb(p) ->> 'pubgencols', '')
		FROM pg_publication p LEFT JOIN pg_publication_rel r ON (r.prpubid, r.prrelid) = (p.oid, $1)
		WHERE p.pubname = $2`
	publicationQueryBefore15 = `SELECT NULL::int2[], '', '' FROM pg_publication WHERE $1::oid > 0 AND pubname = $2 AND $3::bool IS NOT NULL`
)

// readDefinitions returns the definition of each table, or nil for one that is gone. It takes no lock on a table,
// unless it is to read the row filters too.
func readDefinitions(ctx context.Context, conn *pgx.Conn, oids []uint32, cfg *config.Source, withFilter bool) ([]*definition, error) {
	const perRoundTrip = 256
	definitions := make([]*definition, 0, len(oids))
	for some := range slices.Chunk(oids, perRoundTrip) {
		var batch pgx.Batch
		for _, oid := range some {
			d := &definition{}
			d.queue(&batch, postgres.Version(conn.PgConn()), oid, cfg, withFilter)
			definitions = append(definitions, d)
		}
		if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
			return nil, err
		}
	}
	for i, d := range definitions {
		if d.name == "" {
			definitions[i] = nil
		}
	}
	return definitions, nil
}

// queue adds the queries whose answers fill in d.
func (d *definition) queue(batch *pgx.Batch, version int, oid uint32, cfg *config.Source, withFilter bool) {
	batch.Queue(tableQuery, oid).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&d.schema, &d.name, &d.identity, &d.partitioned}, func() error { return nil })
		return err
	})
	batch.Queue(attributesQuery, oid).Query(func(rows pgx.Rows) (err error) {
		d.attributes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[attribute])
		d.attributes = slices.Clone(d.attributes) // They are kept, and so without the room that append has left.
		return err
	})
	batch.Queue(indexesQuery, oid).Query(func(rows pgx.Rows) (err error) {
		d.indexes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[index])
		return err
	})
	query := publicationQuery
	if version < 15 {
		query = publicationQueryBefore15
	}
	batch.Queue(query, oid, cfg.Publication.Name, withFilter).QueryRow(func(row pgx.Row) error {
		err := row.Scan(&d.columnList, &d.rowFilter, &d.generated)
		if !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		if cfg.Snapshot.Mode == config.SnapshotInitialOnly {
			d.generated = "sv" // stored and virtual: there is no stream to agree with
		}
		return nil
	})
}

// table returns the table as pgoutput would describe it now, still without types and keys.
func (d *definition) table(oid uint32) *Table {
	table := &Table{
		OID: oid, Schema: d.schema, Name: d.name,
		FullIdentity: d.identity == identityFull, Partitioned: d.partitioned, RowFilter: d.rowFilter,
	}
	identity := d.identityColumns()
	for _, a := range d.sent() {
		table.Columns = append(table.Columns, Column{
			Name: a.Name, Number: a.Number, TypeOID: a.TypeOID, TypeMod: a.TypeMod, NotNull: a.NotNull, Default: a.Default,
			Deterministic: a.Deterministic, Identity: table.FullIdentity || slices.Contains(identity, a.Number),
		})
	}
	return table
}

// sent returns the attributes that pgoutput sends.
func (d *definition) sent() []attribute {
	return slices.DeleteFunc(slices.Clone(d.attributes), func(a attribute) bool {
		if len(d.columnList) > 0 {
			return !slices.Contains(d.columnList, a.Number)
		}
		return !strings.Contains(d.generated, a.Generated)
	})
}

func (d *definition) identityColumns() []int16 {
	for _, i := range d.indexes {
		if d.identity == identityDefault && i.Primary && !i.Deferrable || d.identity == identityIndex && i.Identity {
			return i.Columns
		}
	}
	return nil
}

// match finds today's attribute for each column of a Relation message, or the zero one if there is none.
// A column whose name is gone counts as renamed if its place holds a new name of the same type.
func (d *definition) match(columns []*pglogrepl.RelationMessageColumn) []attribute {
	byName, named := make(map[string]attribute, len(d.attributes)), make(map[string]bool, len(columns))
	for _, a := range d.attributes {
		byName[a.Name] = a
	}
	for _, column := range columns {
		named[column.Name] = true
	}
	sent, matched := d.sent(), make([]attribute, len(columns))
	for i, column := range columns {
		if a, ok := byName[column.Name]; ok {
			matched[i] = a
		} else if i < len(sent) && !named[sent[i].Name] && sent[i].TypeOID == column.DataType {
			matched[i] = sent[i]
		}
	}
	return matched
}

// keys returns the unique indexes that lie wholly within the given attributes.
func (d *definition) keys(attributes []attribute) []Index {
	var keys []Index
	for _, i := range d.indexes {
		k := Index{Primary: i.Primary, Partial: i.Partial, Deferrable: i.Deferrable, Since: i.Since}
		for _, number := range i.Columns {
			k.Columns = append(k.Columns, slices.IndexFunc(attributes, func(a attribute) bool { return a.Number == number }))
		}
		if !slices.Contains(k.Columns, -1) {
			keys = append(keys, k)
		}
	}
	return keys
}
