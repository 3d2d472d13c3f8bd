CREATE TABLE wide (
  n int, big int8, flag bool, real float8, word text DEFAULT 'x', padded char(4), id uuid DEFAULT gen_random_uuid(),
  fixed numeric(8,2), bare numeric, data bytea, day date, clock time, stamp timestamp(3), zoned timestamptz, span interval,
  mood mood, list text[], bits bit(3), document jsonb,
  PRIMARY KEY (word, n, big, flag, real, padded, id, fixed, bare, data, day, clock, stamp, zoned, span, mood, list, bits, document));
CREATE TABLE words (word text PRIMARY KEY);
CREATE TABLE uniques (a int NOT NULL, b int NOT NULL);
CREATE UNIQUE INDEX second ON uniques (a);
CREATE UNIQUE INDEX first ON uniques (b, a);
ALTER TABLE uniques REPLICA IDENTITY USING INDEX first;
CREATE TABLE nullable (a int UNIQUE, b int);
CREATE TABLE covered (a int, b int, PRIMARY KEY (a) INCLUDE (b));
CREATE TABLE custom (id int PRIMARY KEY, a int, b text);
CREATE TABLE opaque (n int, position pg_lsn, PRIMARY KEY (n, position));
CREATE TABLE births (day date PRIMARY KEY);
INSERT INTO opaque VALUES (1, '0/1');
INSERT INTO births VALUES ('1950-01-02');
ALTER TABLE nullable REPLICA IDENTITY FULL;
ALTER TABLE custom REPLICA IDENTITY FULL;
INSERT INTO wide VALUES (1, 9007199254740995, true, 1e20, E'q"b\\s\n😀é', 'ab', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 1.5, 1.50,
  '\x00ff', '2024-01-02', '03:04:05.1', '2024-01-02 03:04:05.1', '2024-01-02 03:04:05.1+02', '1 day', 'ok', '{a,"b\"c",NULL}', '101', '{"a": 1}');
INSERT INTO words SELECT md5(n::text) || chr(n * 4099) FROM generate_series(1, 12) n;
INSERT INTO uniques VALUES (1, 2);
INSERT INTO nullable VALUES (1, 1), (NULL, 2);
INSERT INTO covered VALUES (1, 2);
INSERT INTO custom VALUES (1, 1, 'x'), (2, NULL, 'y')

UPDATE wide SET n = 2, stamp = '2024-01-02', fixed = -0.01

INSERT INTO words SELECT chr(n) || chr(n + 128500) FROM generate_series(1, 40) n

UPDATE births SET day = '1970-01-01';
UPDATE uniques SET a = 5;
UPDATE nullable SET a = 7 WHERE b = 2;
UPDATE covered SET b = 3;
UPDATE custom SET a = 9 WHERE id = 2;
UPDATE custom SET id = 10 WHERE id = 1

DELETE FROM wide;
DELETE FROM uniques;
DELETE FROM covered;
DELETE FROM custom
