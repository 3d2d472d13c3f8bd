CREATE TABLE t (id bigint PRIMARY KEY, i bigint DEFAULT 300, f float8, r float4, d numeric(30,8), b bool, digits text, real text, word text, bin bytea,
  at timestamp, day date, clock time, zoned timestamptz(3), written text, unix bigint);
INSERT INTO t VALUES (1, 4294967554, 3e10, 1.1, 123456789012345678901.5, true, '-17', ' 1.5e3f', 'TRUE', 'ab',
  '2024-12-30 15:04:05.678', '2024-02-29', '13:14:15.016', '2024-01-02 03:04:05.5+02', '7 Jan 1999 12:30 AM -0800', 1700000000123456);

INSERT INTO t VALUES (2, -129, -70000.9, 'NaN', -0.00000012, false, '+5', '-Infinity', 'yes', '',
  '2021-01-01 00:00:00', '1999-12-31', '00:00:00', '1969-12-31 23:59:59.999Z', '32 december 2020 1:05 pm GMT+01:00 and more', -1500);
INSERT INTO t VALUES (3, 0, 'NaN', 16777217, 99.99, NULL, '0', '1e999', NULL, NULL, '1971-03-07 23:00:00.001', '1970-01-02', '23:59:59.999', NULL, NULL, 0)

INSERT INTO t (id, i) VALUES (4, NULL); DELETE FROM t WHERE id = 1

INSERT INTO t (id) VALUES (987654321)
