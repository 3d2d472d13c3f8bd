package check

import (
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func (p *pipeline) setupSQL(args ...string) string {
	p.Helper()
	process := p.start("check", append(args, "--setup-sql")...)
	if status := process.Wait(p); status != 0 {
		p.Fatalf("the status is %d", status)
	}
	return process.Stdout()
}

func TestThePipelineRunsWithNoMoreThanTheSetUpSQLGrants(t *testing.T) {
	p := newPipeline(t, orders+`
		CREATE SCHEMA sales; CREATE TABLE sales.items (id int PRIMARY KEY, note text); INSERT INTO sales.items VALUES (1);
		CREATE TABLE audit (at int); CREATE TABLE payroll (id int PRIMARY KEY);
		REVOKE ALL ON DATABASE NAME FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC`, properties{
		"table.include.list": `public.orders,sales\.items,public.audit`, "replica.identity.autoset.values": "public.audit:FULL",
		"signal.data.collection": "cdc.signals", "incremental.snapshot.watermarking.strategy": "insert_delete", "database.password": "s3cret",
	})
	p.source["database.user"] = p.db.Name
	p.addSink(false, properties{"tables.public.audit.write.mode": "append", "tables.public.audit.target": "history.audit"})
	p.target.Exec(t, "REVOKE ALL ON DATABASE "+p.target.Name+" FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC")

	sql := p.setupSQL("--set", "database.hostname=/no/server/is/needed")
	if strings.Contains(sql, "s3cret") {
		t.Error("the SQL holds the password")
	}
	p.db.Exec(t, sql)
	p.target.Exec(t, p.setupSQL("--sink", p.target.Name))
	p.check().passes()

	running := p.start("run")
	p.target.Await(t, "SELECT count(*) = 1 FROM sales.items")
	p.exec(`INSERT INTO audit VALUES (1); DELETE FROM orders;
		INSERT INTO cdc.signals VALUES ('a', 'execute-snapshot', '{"data-collections": ["sales.items"]}')`)
	running.AwaitLog(t, "backfill finished")
	p.target.Await(t, "SELECT __deleted FROM orders")
	p.target.Await(t, "SELECT count(*) = 1 FROM history.audit")
	p.quiet(running)
	if stack.Value[bool](t, p.db, `
		SELECT rolsuper OR rolcreatedb OR rolcreaterole OR rolbypassrls OR has_table_privilege(oid, 'payroll', 'SELECT')
			OR has_table_privilege(oid, 'orders', 'INSERT, UPDATE, DELETE, TRUNCATE') OR has_database_privilege(oid, current_database(), 'CREATE')
		FROM pg_roles WHERE rolname = current_database()`) {
		t.Error("the role may do more than it needs")
	}
}

func TestPatternsAreLookedUpAsAnotherRoleAndNamesStayText(t *testing.T) {
	p := newPipeline(t, orders+"CREATE TABLE \"or$$'\"\"\n; DROP TABLE orders; --\" (id int PRIMARY KEY); CREATE TABLE other (id int)",
		properties{"table.include.list": `public\.or(?s:.*)`, "publication.name": "a$$'b"})
	p.source["database.user"] = p.db.Name + "$$'\n"
	refused := p.start("check", "--setup-sql")
	if status := refused.Wait(t); status != 1 {
		t.Errorf("without a role, the status is %d", status)
	}
	mentions(t, refused.Stderr(), "--as")

	p.db.Exec(t, p.setupSQL("--as", "postgres"))
	if r := p.check().passes(); len(r.Tables) != 2 {
		t.Errorf("the tables are %v", r.Tables)
	}
}

func TestTheSetUpSQLUndoesItselfRatherThanBlockTheApplication(t *testing.T) {
	p := newPipeline(t, orders+"CREATE TABLE audit (at int) PARTITION BY RANGE (at); CREATE TABLE audit_1 PARTITION OF audit DEFAULT",
		properties{"table.include.list": "public.orders,public.audit", "publish.via.partition.root": "true"})
	p.source["database.user"] = p.db.Name
	if err := p.db.TryExec(t, p.setupSQL()); err == nil || !strings.Contains(err.Error(), "audit_1") {
		t.Errorf("the SQL gives %v", err)
	}
	p.untouched()
	p.exec("ALTER TABLE audit_1 REPLICA IDENTITY FULL")
	p.db.Exec(t, p.setupSQL())
	if rows := p.db.Rows(t, "SELECT id FROM orders"); len(rows) != 1 {
		t.Errorf("the orders are %v", rows)
	}
}
