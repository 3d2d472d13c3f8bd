package sink

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/integration/stack"
)

var tailClock = regexp.MustCompile(`(?m)^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}| {23})  `)

// awaitTail waits until tail has printed exactly these lines, less their times.
func awaitTail(t *testing.T, tail *stack.Process, want ...string) {
	t.Helper()
	tail.Eventually(t, func() error {
		if n := strings.Count(tail.Stdout(), "\n"); n < len(want) {
			return fmt.Errorf("tail has printed %d of %d lines", n, len(want))
		}
		return nil
	})
	if diff := cmp.Diff(strings.Join(want, "\n")+"\n", tailClock.ReplaceAllString(tail.Stdout(), "")); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTailPrintsChangesReadably(t *testing.T) {
	t.Parallel()
	db, kafka := stack.NewDatabase(t), stack.SharedKafka(t)
	db.Exec(t, `
		CREATE TABLE orders (id int PRIMARY KEY, total numeric(12,2), due date, note text);
		CREATE TABLE visits (page text);
		ALTER TABLE orders REPLICA IDENTITY FULL;
		ALTER TABLE visits REPLICA IDENTITY FULL;
		INSERT INTO orders VALUES (1, 12.5, '2024-02-29', NULL)`)
	file := stack.ConnectorFile(t, db.Name, db.Connector(), kafka.Properties(), stack.Properties{
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
		"skipped.operations": "none", "provide.transaction.metadata": "true",
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
	})
	stack.StartWalpost(t, "connect", file).AwaitLog(t, "snapshot finished")
	db.Exec(t, "INSERT INTO visits VALUES ('/'); TRUNCATE visits")
	kafka.Read(t, db.Name+".public.visits", 2)

	live := stack.StartWalpost(t, "tail", file)
	live.AwaitLog(t, "msg=following")
	db.Exec(t, `
		INSERT INTO orders VALUES (2, 0, NULL, E'\x1b[2J two\nlines'), (3, -1, NULL, repeat('é', 100));
		UPDATE orders SET total = 13, note = 'NULL' WHERE id = 1;
		DELETE FROM orders WHERE id = 2;
		TRUNCATE orders;
		INSERT INTO orders (id) VALUES (4)`)
	changes := []string{
		`insert    public.orders  id=2  total=0.00  due=NULL  note="\x1b[2J two\nlines"`,
		`insert    public.orders  id=3  total=-1.00  due=NULL  note=` + strings.Repeat("é", 80) + "…(200 bytes)",
		`update    public.orders  id=1  total=12.50 → 13.00  note=NULL → "NULL"`,
		`delete    public.orders  id=2`,
		`truncate  public.orders`,
		`insert    public.orders  id=4  total=NULL  due=NULL  note=NULL`,
	}
	awaitTail(t, live, changes...)
	if status := live.Stop(t); status != 0 {
		t.Errorf("exit status %d after SIGTERM", status)
	}

	changes[1] = strings.Replace(changes[1], "…(200 bytes)", strings.Repeat("é", 20), 1)
	awaitTail(t, stack.StartWalpost(t, "tail", file, "orders", "--from-beginning", "--whole"),
		append([]string{"read      public.orders  id=1  total=12.50  due=2024-02-29  note=NULL"}, changes...)...)

	onlySink := stack.ConnectorFile(t, db.Name, kafka.Properties(),
		stack.Properties{"connection.url": db.URL(), "topics.regex": db.Name + `\..*`})
	awaitTail(t, stack.StartWalpost(t, "tail", onlySink, "public.visits", "--from-beginning"),
		"insert    public.visits  page=/", "truncate  public.visits")
}
