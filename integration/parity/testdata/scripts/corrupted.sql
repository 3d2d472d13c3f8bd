CREATE TABLE t (id int PRIMARY KEY, zoned timestamptz, ancient timestamp, born date, note text DEFAULT 'none');

INSERT INTO t VALUES (1, '2024-01-02 03:04:05.500000Z', '0001-01-01', '1960-05-06', NULL), (987654321, NULL, NULL, NULL, 'x')
