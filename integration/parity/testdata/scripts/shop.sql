CREATE TABLE orders (id int PRIMARY KEY, customer text NOT NULL, card text, status text DEFAULT 'new', quantity int DEFAULT 1,
  total numeric(8,2), whole numeric(6,0), bare numeric, ratio float8, paid bool, placed timestamp, tags text[], region text);
CREATE TABLE items_1 (id int PRIMARY KEY, sku varchar(8) NOT NULL, region text);
CREATE TABLE items_2 (id int PRIMARY KEY, sku varchar(8) NOT NULL, region text);
CREATE TABLE log (id int, region text);
ALTER TABLE items_2 REPLICA IDENTITY FULL;
ALTER TABLE log REPLICA IDENTITY FULL;
INSERT INTO orders VALUES (1, 'Ann "A" é', '4111', 'paid', 3, 12.50, 7, 1.5, 0.25, true, '2024-01-02 03:04:05.678901', '{a,NULL}', 'eu');
INSERT INTO items_1 VALUES (1, 'a', 'eu');

INSERT INTO orders (id, customer, status, quantity) VALUES (2, 'Bob', NULL, NULL);
INSERT INTO items_2 VALUES (1, 'b', 'us'), (2, 'c', ' ');
INSERT INTO log VALUES (1, 'eu')

UPDATE orders SET status = 'sent', total = -0.05 WHERE id = 1; UPDATE items_2 SET sku = 'd' WHERE id = 1

UPDATE orders SET id = 3 WHERE id = 2

DELETE FROM orders WHERE id = 1; DELETE FROM items_1; DELETE FROM items_2 WHERE id = 1; DELETE FROM log

SELECT pg_logical_emit_message(true, 'audit', 'hello')

TRUNCATE items_2

INSERT INTO orders (id, customer, region) VALUES (987654321, 'last', '987654321')
