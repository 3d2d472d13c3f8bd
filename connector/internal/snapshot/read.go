package snapshot

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

const (
	blockSize = 256 << 10
	// backlogBytes is how much all readers together may keep in memory, in order to finish their parts and release
	// a lock sooner than Kafka takes the rows. Each may keep at least two parts' worth.
	backlogBytes = 32 << 20
)

// block is whole lines of one part's COPY.
type block struct {
	lines []byte
	part  int
	// last is set on a part's last block, and rows is then how many the part had.
	last bool
	rows int64
}

// task is a part that is yet to be read, with the SELECT for its rows.
type task struct {
	part      int
	selection string
}

// reader copies parts on one connection, which holds the table's lock.
type reader struct {
	ctx     context.Context
	conn    *pgx.Conn
	blocks  chan<- block
	buffers <-chan []byte
	// asked is closed once the lock is to be released.
	asked <-chan struct{}

	block block
	// backlog holds the blocks that are sent once the lock is released, and room is how many more bytes it may take.
	backlog []block
	room    int
}

// run reads tasks until none is left or the lock is asked for. It reads at least one, so that a table gets done
// however often it is altered.
func (r *reader) run(tasks []task, next *atomic.Int64) error {
	for i := int(next.Add(1)) - 1; i < len(tasks); i = int(next.Add(1)) - 1 {
		r.block = block{part: tasks[i].part}
		tag, err := r.conn.PgConn().CopyTo(r.ctx, r, "COPY ("+tasks[i].selection+") TO STDOUT")
		if err != nil {
			return err
		}
		r.block.last, r.block.rows = true, tag.RowsAffected()
		if err := r.send(); err != nil {
			return err
		}
		if r.isAsked() {
			break
		}
	}
	if err := unlock(r.ctx, r.conn); err != nil {
		return err
	}
	return r.sendBacklog()
}

// spool has the server copy the rows of a task aside, which needs the lock only for as long as the server takes to scan
// the table. It then reads that copy. This ends the connection's transaction.
func (r *reader) spool(t task) error {
	r.block, r.asked = block{part: t.part}, nil
	conn := r.conn.PgConn()
	declare := "DECLARE walpost_rows NO SCROLL CURSOR WITH HOLD FOR " + t.selection
	if _, err := conn.ExecParams(r.ctx, declare, nil, nil, nil, nil).Close(); err != nil {
		return err
	}
	if err := conn.Exec(r.ctx, "COMMIT").Close(); err != nil {
		return err
	}
	result := conn.ExecParams(r.ctx, "FETCH ALL FROM walpost_rows", nil, nil, nil, nil)
	var line []byte
	for result.NextRow() {
		line = appendCopyLine(line[:0], result.Values())
		if _, err := r.Write(line); err != nil {
			_, _ = result.Close() // Its context has ended too.
			return err
		}
	}
	tag, err := result.Close()
	if err != nil {
		return err
	}
	r.block.last, r.block.rows = true, tag.RowsAffected()
	return r.send()
}

// appendCopyLine appends a row in COPY's text format.
func appendCopyLine(line []byte, values [][]byte) []byte {
	for i, value := range values {
		if i > 0 {
			line = append(line, '\t')
		}
		if value == nil {
			line = append(line, `\N`...)
		}
		for _, c := range value {
			switch c {
			case '\\':
				line = append(line, `\\`...)
			case '\t':
				line = append(line, `\t`...)
			case '\n':
				line = append(line, `\n`...)
			default:
				line = append(line, c)
			}
		}
	}
	return append(line, '\n')
}

func (r *reader) isAsked() bool {
	select {
	case <-r.asked:
		return true
	default:
		return false
	}
}

// Write takes one line. PostgreSQL sends each line of a COPY as a message, and each message is one Write.
func (r *reader) Write(line []byte) (int, error) {
	if len(r.block.lines) > 0 && len(r.block.lines)+len(line) > blockSize {
		if err := r.send(); err != nil {
			return 0, err
		}
	}
	if r.block.lines == nil {
		select {
		case r.block.lines = <-r.buffers:
		default:
			r.block.lines = make([]byte, 0, blockSize)
		}
	}
	r.block.lines = append(r.block.lines, line...)
	return len(line), nil
}

// send hands the block over. Once the lock is asked for, it waits for Kafka only if the backlog is full.
func (r *reader) send() error {
	b := r.block
	r.block.lines = nil
	if len(r.backlog) == 0 {
		select {
		case r.blocks <- b:
			return nil
		case <-r.asked:
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	r.backlog, r.room = append(r.backlog, b), r.room-cap(b.lines)
	for r.room < 0 && len(r.backlog) > 0 {
		if err := r.sendOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) sendBacklog() error {
	for len(r.backlog) > 0 {
		if err := r.sendOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) sendOldest() error {
	select {
	case r.blocks <- r.backlog[0]:
		r.room += cap(r.backlog[0].lines)
		r.backlog[0] = block{}
		r.backlog = r.backlog[1:]
		return nil
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}
