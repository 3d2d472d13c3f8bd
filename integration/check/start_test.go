package check

import "testing"

func TestAFirstStartNamesEveryObstacleAndLeavesNoSlot(t *testing.T) {
	p := newPipeline(t, orders+"CREATE TABLE items (id int PRIMARY KEY); ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
	p.asNobody()
	p.exec("ALTER ROLE NAME REPLICATION; GRANT SELECT ON orders TO NAME")
	connector := p.start("connect")
	if status := connector.Wait(t); status != 1 {
		t.Errorf("the status is %d", status)
	}
	mentions(t, connector.Stderr(), "3 problems", "GRANT SELECT ON public.items", "CREATE PUBLICATION", "BYPASSRLS")
	if slots := p.db.Rows(t, "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"); len(slots) > 0 {
		t.Errorf("there are slots: %v", slots)
	}
}

func TestAStartLogsWhatNeedNotStopIt(t *testing.T) {
	p := newPipeline(t, orders+"CREATE TABLE items (id int PRIMARY KEY); ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE PUBLICATION NAME FOR TABLE orders, items",
		properties{"table.include.list": "public.orders,public.items,public.ordres", "snapshot.include.collection.list": "public.orders"})
	p.asNobody()
	p.exec("ALTER ROLE NAME REPLICATION; GRANT SELECT ON orders, items TO NAME")
	mentions(t, p.stream().Log(), "the nearest is public.orders", "BYPASSRLS")
}

func TestARunRefusesASinkThatWouldAlterTheSource(t *testing.T) {
	p := newPipeline(t, orders)
	p.sinks = []properties{{"name": p.db.Name, "connection.url": p.db.URL()}}
	running := p.start("run")
	if status := running.Wait(t); status != 1 {
		t.Errorf("the status is %d", status)
	}
	mentions(t, running.Stderr(), "public.orders", "set connection.url to another database")
	p.untouched()
}
