CREATE TABLE t (id int, region text, name text NOT NULL, card text, status text DEFAULT 'new', hide text[], PRIMARY KEY (id, region));
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'eu', 'a', '4111', 'paid', '{card}')

INSERT INTO t VALUES (2, 'eu', 'b', '4112', NULL, '{card,name,region,__op,absent}'), (3, 'us', 'c', '4113', NULL, '{}'), (4, 'us', 'd', '4114', NULL, NULL)

UPDATE t SET hide = '{status,hide}' WHERE id = 1

DELETE FROM t WHERE id = 2

INSERT INTO t VALUES (987654321, 'eu', 'last', NULL, NULL, NULL)
