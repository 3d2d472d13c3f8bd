-- The least that sink "replica" needs. Run it as an administrator in database "replica":
--   psql -v ON_ERROR_STOP=1 -f FILE
BEGIN;

-- A new role has no password: set one afterwards, in psql with \password "cdc_writer"
DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'cdc_writer') THEN
    CREATE ROLE "cdc_writer" LOGIN;
  END IF;
END $$;
GRANT CONNECT ON DATABASE "replica" TO "cdc_writer";

-- The sink's positions.
CREATE SCHEMA IF NOT EXISTS "walpost";
GRANT USAGE, CREATE ON SCHEMA "walpost" TO "cdc_writer";

-- The sink creates its tables, and so owns them. For any that exist, `walpost check` prints what is missing.
GRANT USAGE, CREATE ON SCHEMA "public" TO "cdc_writer";

COMMIT;
