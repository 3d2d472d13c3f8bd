package publication_test

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
)

const shop = `
	CREATE TABLE orders (id int PRIMARY KEY, status text);
	CREATE TABLE items (id int PRIMARY KEY);
	CREATE TABLE audit (line text);
	INSERT INTO audit VALUES ('a');`

func TestOnlyCapturedTablesArePublishedByDefault(t *testing.T) {
	f := setUp(t, shop, "public.orders", "public.items")
	f.ensure("public.orders", "public.items") // in the order of the include list
	f.publishes("public.items", "public.orders")
	f.db.Exec(t, "UPDATE audit SET line = 'b'")
	f.quiet()
}

func TestAllTablesModePublishesEveryTable(t *testing.T) {
	f := setUp(t, shop, "public.orders")
	f.cfg.Publication.Autocreate = config.AutocreateAllTables
	f.obey(f.refuses("public.audit: the table has no primary key", "publication.autocreate.mode=all_tables"))
	f.ensure("public.orders")
	f.publishes("public.audit", "public.items", "public.orders")
}

func TestNoTablesModeLeavesTheChoiceToTheAdministrator(t *testing.T) {
	f := setUp(t, shop, "public.orders")
	f.cfg.Publication.Autocreate = config.AutocreateNoTables
	f.ensure()
	f.publishes()
	f.obeyWarning("public.orders", "no_tables")
	f.ensure("public.orders")
}

func TestDisabledModeSaysWhatToCreate(t *testing.T) {
	f := setUp(t, shop, "public.orders")
	f.cfg.Publication.Autocreate = config.AutocreateDisabled
	f.obey(f.refuses("does not exist", "disabled"))
	f.ensure("public.orders")
}

func TestFilteredModeSetsTheTablesOfAnExistingPublication(t *testing.T) {
	f := setUp(t, shop+"CREATE PUBLICATION pub FOR TABLE items", "public.orders")
	f.cfg.Publication.Autocreate = config.AutocreateFiltered
	f.ensure("public.orders")
	f.publishes("public.orders")
}

func TestAnothersPublicationIsLeftAloneByDefault(t *testing.T) {
	f := setUp(t, shop+"CREATE PUBLICATION pub FOR TABLE items", "public.orders")
	f.ensure()
	f.publishes("public.items")
	f.warned("public.orders", "walpost did not create the publication")
}

func TestPublicationOfAllTablesIsUsedAsItIs(t *testing.T) {
	f := setUp(t, shop+"CREATE PUBLICATION pub FOR ALL TABLES", "public.orders")
	f.ensure("public.orders")
	f.publishes("public.audit", "public.items", "public.orders")
	f.warned("refuse the application's updates", "public.audit")
}

func TestPublicationOfASchemaIsUsedAsItIs(t *testing.T) {
	f := setUp(t, "CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY)")
	f.needVersion(15)
	f.db.Exec(t, "CREATE PUBLICATION pub FOR TABLES IN SCHEMA sales")
	f.ensure("sales.orders")
	f.quiet()
}

func TestRoleThatOwnsNothingIsToldWhatToAskFor(t *testing.T) {
	f := setUp(t, shop+"CREATE SCHEMA hr; CREATE TABLE hr.staff (id int PRIMARY KEY)", "public.orders", "hr.staff")
	f.asReader("orders")
	f.obey(f.refuses("GRANT USAGE ON SCHEMA hr", "GRANT SELECT ON hr.staff"))
	f.obey(f.refuses("may not create it"))
	f.ensure("public.orders", "hr.staff")
	f.quiet()
}

func TestNoDataModeNeedsNoSelect(t *testing.T) {
	f := setUp(t, shop+"CREATE PUBLICATION pub FOR TABLE orders", "public.orders")
	f.asReader("items")
	f.cfg.Snapshot.Mode = config.SnapshotNoData
	f.ensure("public.orders")
	f.warned("may not read", "GRANT SELECT ON public.orders")
}

func TestSnapshotAloneCreatesNothing(t *testing.T) {
	f := setUp(t, shop)
	f.cfg.Snapshot.Mode = config.SnapshotInitialOnly
	f.ensure("public.audit", "public.items", "public.orders")
	if names := f.db.Rows(t, "SELECT pubname FROM pg_publication"); len(names) > 0 {
		t.Errorf("there are publications: %q", names)
	}
}

func TestNewMatchingTableIsAddedByALaterRunToo(t *testing.T) {
	f := setUp(t, shop, `public\.orders.*`)
	f.ensure("public.orders")
	f.db.Exec(t, "CREATE TABLE orders_eu (id int PRIMARY KEY)")
	f.ensure("public.orders", "public.orders_eu")
	f.db.Exec(t, "CREATE TABLE orders_us (id int PRIMARY KEY)")
	f.restart()
	f.keeper.Resume()
	f.ensure("public.orders", "public.orders_eu", "public.orders_us")
	f.publishes("public.orders", "public.orders_eu", "public.orders_us")
}

func TestNewTableWaitsForTheStatementsThatTheLogGives(t *testing.T) {
	f := setUp(t, shop+"CREATE PUBLICATION pub FOR TABLE orders", `public\.orders.*`)
	f.asReader("orders")
	f.ensure("public.orders")
	f.db.Exec(t, "CREATE TABLE orders_eu (id int PRIMARY KEY)")
	f.ensure("public.orders")
	f.ensure("public.orders") // and the warning is not repeated
	f.obeyWarning("public.orders_eu", "does not own the publication")
	f.ensure("public.orders")
	f.obeyWarning("public.orders_eu", "may not read")
	f.ensure("public.orders", "public.orders_eu")
}

func TestLockedTableHoldsNothingUp(t *testing.T) {
	f := setUp(t, shop, `public\.orders.*`)
	f.ensure("public.orders")
	f.db.Exec(t, "CREATE TABLE orders_eu (id int PRIMARY KEY)")
	migration := f.db.Conn(t)
	_, err := migration.Exec(t.Context(), "BEGIN; LOCK orders, orders_eu")
	stack.Check(t, "locking", err)
	f.ensure("public.orders")
	_, err = migration.Exec(t.Context(), "COMMIT")
	stack.Check(t, "committing", err)
	f.ensure("public.orders", "public.orders_eu")
}

func TestOnlyATableThatWasOutOfThePublicationGetsAnotherListing(t *testing.T) {
	f := setUp(t, shop, "public.orders", "public.items")
	before, err := f.try()
	stack.Check(t, "Ensure", err)
	f.db.Exec(t, "ALTER PUBLICATION pub SET TABLE orders")
	for range 2 { // the look that adds it again, and the next
		after, err := f.try()
		stack.Check(t, "Ensure", err)
		if len(after) != 2 || after[0] != before[0] || after[1].Listing == 0 || after[1].Listing == before[1].Listing {
			t.Fatalf("got %+v after %+v, want another listing for items alone", after, before)
		}
		f.warned("taken out of the publication", "public.items")
	}
}

func TestTableRenamedIntoAnothersPlaceIsANewTable(t *testing.T) {
	f := setUp(t, shop, "public.orders")
	before, err := f.try()
	stack.Check(t, "Ensure", err)
	f.db.Exec(t, "DROP TABLE orders; ALTER TABLE items RENAME TO orders")
	after, err := f.try()
	stack.Check(t, "Ensure", err)
	if len(after) != 1 || slices.Equal(before, after) {
		t.Errorf("got %+v after %+v, want another table of that name", after, before)
	}
	f.warned("dropped, renamed", "public.orders")
	f.publishes("public.orders")
}

func TestDroppedPublicationIsNotCreatedAgain(t *testing.T) {
	f := setUp(t, shop, "public.orders")
	f.ensure("public.orders")
	f.db.Exec(t, "DROP PUBLICATION pub")
	f.refuses("no longer exists")
	f.restart()
	f.keeper.Resume()
	f.refuses("was dropped or renamed", "the_slot")
}

func TestOddNamesAreQuoted(t *testing.T) {
	f := setUp(t, `CREATE SCHEMA "Sales-EU"; CREATE TABLE "Sales-EU"."Order.Items" (id int PRIMARY KEY)`)
	f.cfg.Publication.Name = `Pub "A"; it's`
	f.ensure("Sales-EU.Order.Items")
	f.db.Exec(t, `CREATE TABLE "a b" (id int PRIMARY KEY); CREATE TABLE "select" (id int)`)
	f.autoset(`public\.select`, config.IdentityFull, "")
	f.ensure("Sales-EU.Order.Items", "public.a b", "public.select")
	f.publishes("Sales-EU.Order.Items", "public.a b", "public.select")
}

func TestTablesThatCannotFlowAreReported(t *testing.T) {
	f := setUp(t, "CREATE UNLOGGED TABLE cache (id int PRIMARY KEY)")
	f.ensure()
	f.obeyWarning("unlogged", "public.cache")
	f.ensure("public.cache")
}

func TestFilterThatMatchesNothingIsReported(t *testing.T) {
	f := setUp(t, shop, "orders")
	f.ensure()
	f.warned("no table is captured", "schema.table")
}

func TestPublicationThatLeavesOutOperationsIsReported(t *testing.T) {
	f := setUp(t, shop+"CREATE PUBLICATION pub FOR TABLE orders WITH (publish = 'insert, update')", "public.orders")
	f.ensure("public.orders")
	f.obeyWarning("operations (delete, truncate)")
	f.log.Reset()
	f.restart()
	f.ensure("public.orders")
	f.quiet()
}

func TestSignalTableIsPublishedWithoutBeingListed(t *testing.T) {
	f := setUp(t, shop, "public.orders")
	f.withSignalTable()
	f.ensure("public.orders")
	f.obeyWarning("the signal table does not exist")
	f.ensure("public.orders", "public.signals")
	f.publishes("public.orders", "public.signals")
}

func TestSignalTableThatCannotWorkIsReported(t *testing.T) {
	f := setUp(t, shop+"CREATE TABLE signals (id text PRIMARY KEY, type text); CREATE PUBLICATION pub FOR TABLE orders", "public.orders")
	f.withSignalTable()
	f.asReader("orders")
	f.ensure("public.orders")
	f.warned("exactly three string columns")
	f.db.Exec(t, "ALTER TABLE signals ADD data text")
	f.obeyWarning("the signal table is not published")
	f.obeyWarning("the signal table is not writable")
	f.log.Reset()
	f.restart()
	f.ensure("public.orders", "public.signals")
	f.quiet()
}

func TestServerWithoutLogicalDecodingIsRefused(t *testing.T) {
	f := setUp(t, "")
	f.db = stack.StartPostgres(t, stack.PostgresConfig{Settings: stack.Properties{"wal_level": "replica"}}).Database("postgres")
	f.refuses("wal_level is replica", "ALTER SYSTEM SET wal_level = logical;")
}
