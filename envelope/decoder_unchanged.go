package envelope

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

const defaultPlaceholder = "__debezium_unavailable_value"

// markUnchanged finds the columns of the new row that PostgreSQL did not log. walpost names them in headers,
// so in its events a value that looks like the placeholder is just a value. Debezium's must be told by their looks.
func (d *Decoder) markUnchanged(e *Event, ours bool) error {
	if e.Op != OpUpdate && e.Op != OpCreate {
		return nil
	}
	for _, header := range e.Record.Headers {
		var err error
		switch header.Key {
		case HeaderUnchanged:
			ours, err = true, e.After.mark(header.Value, cellUnchanged)
		case HeaderReselected:
			ours, err = true, e.After.mark(header.Value, cellReselected)
		}
		if err != nil {
			return fmt.Errorf("header %s: %w", header.Key, err)
		}
	}
	if ours || e.Op == OpCreate && e.Record.Header(HeaderOldKey) == nil {
		return nil
	}
	if d.placeholders == nil {
		d.placeholders = placeholderForms(cmp.Or(string(d.Placeholder), defaultPlaceholder))
	}
	for i, c := range e.After.cells {
		json := c.field.of(e.After.json)
		if (json[0] == '"' || json[0] == '[' || json[0] == '{') && d.placeholders[string(json)] {
			e.After.cells[i].state = cellUnchanged
		}
	}
	return nil
}

func (r Row) mark(names []byte, state cellState) error {
	return items(names, func(_ int, item []byte) error {
		name, err := appendString(nil, item)
		for i, column := range r.Columns() {
			if column.Name == string(name) || column.Field != "" && column.Field == string(name) {
				r.cells[i].state = state
			}
		}
		return err
	})
}

// placeholderForms returns the JSON of the placeholder in a column of each type.
func placeholderForms(placeholder string) map[string]bool {
	quote := func(text string) string { return string(appendJSONString(nil, []byte(text))) }
	raw := []byte(placeholder)
	sum := md5.Sum(raw) // Java's UUID.nameUUIDFromBytes
	sum[6], sum[8] = sum[6]&0x0f|0x30, sum[8]&0x3f|0x80
	numbers := make([]string, len(raw))
	for i, b := range raw {
		numbers[i] = strconv.Itoa(int(int8(b)))
	}
	hstore := "{" + quote(placeholder) + ":" + quote(placeholder) + "}"
	forms := map[string]bool{
		hstore: true, quote(hstore): true,
		"[" + strings.Join(numbers, ",") + "]":                                              true,
		fmt.Sprintf(`["%x-%x-%x-%x-%x"]`, sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:]): true,
	}
	for _, text := range []string{placeholder, base64.StdEncoding.EncodeToString(raw), base64.URLEncoding.EncodeToString(raw), hex.EncodeToString(raw)} {
		forms[quote(text)], forms["["+quote(text)+"]"] = true, true
	}
	return forms
}
