-- The least that connector "shop" needs. Run it as an administrator in database "shop":
--   psql -v ON_ERROR_STOP=1 -f FILE
BEGIN;

-- A new role has no password: set one afterwards, in psql with \password "cdc_reader"
DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'cdc_reader') THEN
    CREATE ROLE "cdc_reader" LOGIN;
  END IF;
END $$;
GRANT CONNECT ON DATABASE "shop" TO "cdc_reader";

-- The server needs wal_level = logical. On Amazon RDS, put in place of this: GRANT rds_replication TO "cdc_reader"
ALTER ROLE "cdc_reader" REPLICATION;

-- For snapshots, backfills and unchanged large values. Under row-level security the role also needs BYPASSRLS.
GRANT USAGE ON SCHEMA "public" TO "cdc_reader";
GRANT SELECT ON "public"."customers" TO "cdc_reader";
GRANT SELECT ON "public"."orders" TO "cdc_reader";

-- The signal table. Whoever may write it can run SQL as this role.
CREATE TABLE IF NOT EXISTS "public"."signals" (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text);
GRANT INSERT ON "public"."signals" TO "cdc_reader";

-- The publication. To add a table later, run `walpost check`, which prints the statements for that.
CREATE PUBLICATION "shop" FOR TABLE
  ONLY "public"."customers",
  ONLY "public"."orders",
  ONLY "public"."signals";

-- PostgreSQL refuses updates and deletes on a published table that has no replica identity. If there is one, this fails
-- and so undoes all of the above: give that table a primary key or REPLICA IDENTITY FULL. EXPLAIN deletes nothing.
DO $$ DECLARE t regclass; BEGIN
  FOR t IN SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname = 'shop' LOOP
    EXECUTE 'EXPLAIN DELETE FROM ' || t;
  END LOOP;
END $$;

COMMIT;
