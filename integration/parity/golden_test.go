package parity

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/integration/stack"
)

// check compares walpost's records with those of a live Debezium, or else with its kept ones.
func (s scenario) check(t *testing.T, server *stack.Postgres, live bool) {
	t.Helper()
	debezium, walpost := s.run(t, server, live)
	checkRecords(t, s.name, debezium, walpost, live)
}

func checkRecords(t *testing.T, name string, debezium, walpost []record, live bool) {
	t.Helper()
	kept := filepath.Join("testdata", "debezium", name+".jsonl.gz")
	if !live {
		if debezium = loadRecords(t, kept); sendsEmptyTransactions(t) {
			debezium = withoutEmptyTransactions(debezium)
		}
	} else if *update {
		saveRecords(t, kept, debezium)
	}

	listing := explain(t, compare(t, debezium, walpost), live)
	path := filepath.Join("testdata", "differences", name+".txt")
	if *update {
		stack.Check(t, "writing the differences", os.WriteFile(path, []byte(listing), 0o644))
	}
	if diff := cmp.Diff(strings.Split(readFile(t, path), "\n"), strings.Split(listing, "\n")); diff != "" {
		t.Errorf("the differences from Debezium are not those in %s (-listed +found):\n%s", path, diff)
	}
}

// explain fails for each difference without a reason, and lists the others that are the same in every run.
func explain(t *testing.T, differences []difference, live bool) string {
	t.Helper()
	byReason := make([][]string, len(reasons))
	var unexplained []string
	for _, d := range differences {
		if varies(d, live) {
			continue
		}
		line := abridge(d)
		if i := slices.IndexFunc(reasons, func(r reason) bool { return r.explains(d) }); i >= 0 {
			byReason[i] = append(byReason[i], line)
		} else if !slices.Contains(unexplained, line) {
			unexplained = append(unexplained, line)
		}
	}
	if len(unexplained) > 0 {
		t.Errorf("differences without a reason (Debezium => walpost):\n%s", strings.Join(unexplained, "\n"))
	}
	var listing strings.Builder
	for i, lines := range byReason {
		if slices.Sort(lines); len(lines) > 0 {
			listing.WriteString("# " + reasons[i].row + "\n" + strings.Join(slices.Compact(lines), "\n") + "\n\n")
		}
	}
	return listing.String()
}

// abridge makes one line of a difference in both row images, and cuts Debezium's side short: a misread scale gives it
// thousands of digits.
func abridge(d difference) string {
	const limit = 300
	if runes := []rune(d.debezium); len(runes) > limit {
		d.debezium = string(runes[:limit]) + "…"
	}
	d.path = strings.NewReplacer(".before.", ".row.", ".after.", ".row.").Replace(d.path)
	return d.String()
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	stack.Check(t, "reading a file", err)
	return string(data)
}

func saveRecords(t *testing.T, path string, records []record) {
	t.Helper()
	var file bytes.Buffer
	packer := gzip.NewWriter(&file)
	for _, r := range records {
		stack.Check(t, "encoding a record", json.NewEncoder(packer).Encode(r))
	}
	stack.Check(t, "packing records", packer.Close())
	stack.Check(t, "writing records", os.WriteFile(path, file.Bytes(), 0o644))
}

func loadRecords(t *testing.T, path string) []record {
	t.Helper()
	unpacker, err := gzip.NewReader(strings.NewReader(readFile(t, path)))
	stack.Check(t, "unpacking "+path, err)
	var records []record
	for decoder := json.NewDecoder(unpacker); decoder.More(); {
		var r record
		stack.Check(t, "decoding "+path, decoder.Decode(&r))
		records = append(records, r)
	}
	return records
}
