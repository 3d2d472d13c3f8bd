package main

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

const (
	orderColumns     = "id, revision, customer_id, status, total, gift, reference, note, attributes, updated_at"
	orderDefinitions = `
		id          bigint PRIMARY KEY,
		revision    integer NOT NULL,
		customer_id integer NOT NULL,
		status      text NOT NULL,
		total       numeric(12,2) NOT NULL,
		gift        boolean NOT NULL,
		reference   uuid NOT NULL,
		note        text,
		attributes  jsonb NOT NULL,
		updated_at  timestamptz NOT NULL`
)

// order is a row of the one table. All of it follows from its id and revision, so any record can be checked.
type order struct {
	id         int64
	revision   int32 // how often it has been updated
	customer   int32
	status     string
	cents      int64
	gift       bool
	reference  [16]byte
	note       pgtype.Text
	attributes string // as PostgreSQL prints jsonb
	updated    time.Time
	extra      []any
}

var (
	statuses = []string{"placed", "paid", "packed", "shipped", "delivered"}
	channels = []string{"web", "app", "phone", "store"}
	opening  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

func orderAt(id int64, revision int32) order {
	random := rand.NewPCG(uint64(id), 1)
	o := order{
		id: id, revision: revision,
		customer:   int32(random.Uint64() % 100_000),
		status:     statuses[min(int(revision), len(statuses)-1)],
		cents:      100 + int64(random.Uint64()%500_000) + int64(revision),
		gift:       random.Uint64()%10 == 0,
		attributes: `{"items": ` + strconv.FormatInt(1+id%9, 10) + `, "channel": "` + channels[random.Uint64()%4] + `"}`,
		updated:    opening.Add(time.Duration(id)*1234567*time.Microsecond + time.Duration(revision)*time.Hour),
	}
	binary.BigEndian.PutUint64(o.reference[:8], random.Uint64())
	binary.BigEndian.PutUint64(o.reference[8:], random.Uint64())
	if house := random.Uint64() % 1000; house%4 != 0 {
		o.note = pgtype.Text{String: fmt.Sprintf("Leave it with the neighbour at number %d", house), Valid: true}
	}
	return o
}

func (o order) total() pgtype.Numeric {
	return pgtype.Numeric{Int: big.NewInt(o.cents), Exp: -2, Valid: true}
}

// values returns the row in the order of its columns.
func (o order) values() []any {
	return append([]any{o.id, o.revision, o.customer, o.status, o.total(), o.gift, o.reference, o.note, o.attributes, o.updated}, o.extra...)
}
