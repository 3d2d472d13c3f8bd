package envelope

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Boundary reads a record of the transaction topic.
func (d *Decoder) Boundary(ctx context.Context, record *Record) (Boundary, error) {
	var json []byte
	if _, err := d.payload(ctx, d.Values, record.Value, &d.topic(record.Topic).value, func(s *scanner) { json = s.value() }); err != nil {
		return Boundary{}, err
	}
	var b Boundary
	s := &scanner{json: json}
	var status, id string
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch string(s.name()) {
		case "status":
			status = string(s.content())
		case "id":
			id = string(s.content())
		case "ts_ms":
			b.Time = time.UnixMilli(s.integer()).UTC()
		case "data_collections":
			b.Events = d.counts(s)
		default:
			s.value()
		}
	}
	xid, lsn, _ := strings.Cut(id, ":")
	var xidErr, lsnErr error
	b.XID, xidErr = strconv.ParseUint(xid, 10, 64)
	b.LSN, lsnErr = strconv.ParseUint(lsn, 10, 64)
	if b.End = status == "END"; s.end() != nil || xidErr != nil || lsnErr != nil || !b.End && status != "BEGIN" {
		return Boundary{}, errors.New("it is not the BEGIN or END of a transaction")
	}
	if base := record.Header(HeaderBase); base != nil {
		var err error
		if b.Base, err = strconv.ParseUint(string(base), 10, 64); err != nil {
			return Boundary{}, errors.New("its header " + HeaderBase + " is not a number")
		}
	}
	return b, nil
}

func (d *Decoder) counts(s *scanner) map[string]int64 {
	if s.null() {
		return nil
	}
	counts := map[string]int64{}
	for more := s.open('[', ']'); more; more = s.next(']') {
		var table string
		var count int64
		for more := s.open('{', '}'); more; more = s.next('}') {
			switch string(s.name()) {
			case "data_collection":
				table = d.text(s, "")
			case "event_count":
				count = s.integer()
			default:
				s.value()
			}
		}
		counts[table] += count
	}
	return counts
}
