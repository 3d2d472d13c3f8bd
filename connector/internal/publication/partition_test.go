package publication_test

import "testing"

const partitioned = `
	CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (0) TO (10);
	CREATE TABLE t_2 PARTITION OF t FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
	CREATE TABLE t_2_a PARTITION OF t_2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);`

func TestPartitionsStandForThemselvesAndNewOnesAreCoveredAtOnce(t *testing.T) {
	f := setUp(t, partitioned)
	f.ensure("public.t_1", "public.t_2_a")
	f.db.Exec(t, "CREATE TABLE t_3 PARTITION OF t DEFAULT")
	f.publishes("public.t_1", "public.t_2_a", "public.t_3")
	f.ensure("public.t_1", "public.t_2_a", "public.t_3")
	f.quiet()
}

func TestRootStandsForItsPartitionsWhenAsked(t *testing.T) {
	f := setUp(t, partitioned)
	f.cfg.Publication.ViaRoot = true
	f.ensure("public.t")
	f.publishes("public.t")
	f.db.Exec(t, "ALTER TABLE t DETACH PARTITION t_1")
	f.ensure("public.t", "public.t_1")
	f.publishes("public.t", "public.t_1")
}

func TestExistingPublicationDecidesAboutTheRoot(t *testing.T) {
	f := setUp(t, partitioned+"CREATE PUBLICATION pub FOR TABLE t")
	f.cfg.Publication.ViaRoot = true
	f.ensure("public.t_1", "public.t_2_a")
	f.obeyWarning("applies only to a new publication")
	f.ensure("public.t")
}

func TestCapturedRootWhosePartitionsAreNotIsReported(t *testing.T) {
	f := setUp(t, partitioned, "public.t")
	f.ensure()
	f.obeyWarning("under the names of its partitions")
	f.ensure("public.t")
}

func TestCapturedPartitionBehindAnUncapturedRootIsReported(t *testing.T) {
	f := setUp(t, partitioned+"CREATE PUBLICATION pub FOR TABLE t WITH (publish_via_partition_root)", "public.t_1")
	f.ensure()
	f.warned("include the root", "public.t_1")
}

func TestFuturePartitionOfAKeylessTableCanBeUpdated(t *testing.T) {
	f := setUp(t, `
		CREATE TABLE t (id int) PARTITION BY RANGE (id);
		CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (0) TO (10);
		ALTER TABLE t_1 REPLICA IDENTITY FULL`)
	f.ensure("public.t_1")
	f.db.Exec(t, "CREATE TABLE t_2 PARTITION OF t DEFAULT; INSERT INTO t VALUES (15)")
	f.ensure("public.t_1")
	if f.blocksWrites() {
		t.Error("updates fail")
	}
}

func TestInheritingTableIsNotPublishedWithItsParent(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1)", "public.t")
	f.ensure("public.t")
	f.publishes("public.t")
	if f.blocksWrites() {
		t.Error("updates fail")
	}
}
