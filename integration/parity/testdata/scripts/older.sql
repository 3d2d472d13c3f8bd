CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL, note text);
INSERT INTO t VALUES (1, 'a', 'first')

INSERT INTO t VALUES (2, 'b', NULL); UPDATE t SET note = 'second' WHERE id = 1

UPDATE t SET id = 3 WHERE id = 2

DELETE FROM t WHERE id = 1

INSERT INTO t VALUES (987654321, 'last', NULL)
