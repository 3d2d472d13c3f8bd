CREATE TABLE large (
  id int PRIMARY KEY, n int, text text, jsonb jsonb, xml xml, bytea bytea, hstore hstore, bits varbit, bare numeric, pair pair,
  tsvector tsvector, polygon polygon, texts text[], jsonbs jsonb[], byteas bytea[], int2s int2[], int4s int4[], int8s int8[],
  float8s float8[], bools bool[], dates date[], uuids uuid[], fixeds numeric(8,2)[], bares numeric[], moods mood[], stamps timestamptz[]);
DO $$
DECLARE c name;
BEGIN
  FOR c IN SELECT attname FROM pg_attribute WHERE attrelid = 'large'::regclass AND attlen < 0 LOOP
    EXECUTE format('ALTER TABLE large ALTER %I SET STORAGE EXTERNAL', c);
  END LOOP;
END $$;
INSERT INTO large
SELECT 1, 0, long, to_jsonb(long), xmlelement(name a, long), long::bytea, hstore('k', long), repeat('1', 40000)::varbit,
  repeat('7', 9000)::numeric, (1, long)::pair, array_to_tsvector(ARRAY(SELECT generate_series(1, 900)::text)), polygon(300, circle '<(0,0),1>'),
  ARRAY[long], ARRAY[to_jsonb(long)], ARRAY[long::bytea], array_fill(1, many), array_fill(1, many), array_fill(1, many),
  array_fill(1, many), array_fill(true, many), array_fill(date '2024-01-02', many), array_fill(md5('')::uuid, many),
  array_fill(1, many), array_fill(1, many), array_fill('ok'::mood, many), array_fill(timestamptz 'epoch', many)
FROM (SELECT repeat('x', 4000) AS long, ARRAY[4000] AS many) sizes;
CREATE TABLE whole (id int PRIMARY KEY, n int, text text);
ALTER TABLE whole REPLICA IDENTITY FULL, ALTER text SET STORAGE EXTERNAL;
INSERT INTO whole VALUES (1, 0, repeat('x', 4000));
CREATE TABLE long_key (id text PRIMARY KEY, n int);
ALTER TABLE long_key ALTER id SET STORAGE EXTERNAL;
INSERT INTO long_key VALUES (repeat('k', 2500), 0)

UPDATE large SET n = 1;
UPDATE whole SET n = 1;
UPDATE long_key SET n = 1
