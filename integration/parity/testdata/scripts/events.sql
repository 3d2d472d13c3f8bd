CREATE TABLE orders (id serial PRIMARY KEY, status text NOT NULL, note text);
CREATE TABLE items (id int PRIMARY KEY, quantity int);
CREATE TABLE keyless (n int);
CREATE TABLE single (id int PRIMARY KEY);
CREATE TABLE vacant (id int PRIMARY KEY);
ALTER TABLE items REPLICA IDENTITY FULL;
ALTER TABLE keyless REPLICA IDENTITY FULL;
INSERT INTO orders (status) VALUES ('new'), ('new'), ('new');
INSERT INTO items VALUES (1, 1), (2, 2);
INSERT INTO keyless VALUES (1), (2);
INSERT INTO single VALUES (1)

INSERT INTO orders (status, note) VALUES ('new', 'first streamed')

UPDATE orders SET status = 'paid' WHERE id = 1;
UPDATE items SET quantity = 5 WHERE id = 1;
UPDATE items SET quantity = quantity WHERE id = 2;
UPDATE keyless SET n = 3 WHERE n = 1;
INSERT INTO vacant VALUES (1);
INSERT INTO single VALUES (2)

DELETE FROM orders WHERE id = 2;
DELETE FROM items WHERE id = 2;
DELETE FROM keyless WHERE n = 2

UPDATE orders SET id = 30 WHERE id = 3;
UPDATE items SET id = 10, quantity = 6 WHERE id = 1

SELECT pg_logical_emit_message(true, 'outbox', 'in a transaction')

SELECT pg_logical_emit_message(false, 'audit', '\x00ff'::bytea)

INSERT INTO items VALUES (7, 7);
TRUNCATE items, keyless;
INSERT INTO items VALUES (8, 8)

SELECT pg_replication_origin_create(current_database());
SELECT pg_replication_origin_session_setup(current_database());
BEGIN;
SELECT pg_replication_origin_xact_setup('0/1234', '2024-01-02 03:04:05.678901+00');
INSERT INTO single VALUES (3);
COMMIT;
SELECT pg_replication_origin_session_reset();
SELECT pg_replication_origin_drop(current_database())

ALTER TABLE orders ADD shipped date, DROP note;
INSERT INTO orders (status, shipped) VALUES ('sent', '2024-01-02')
