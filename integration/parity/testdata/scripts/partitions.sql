CREATE TABLE sales (id int, region text, amount int, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE sales_eu PARTITION OF sales FOR VALUES IN ('eu');
CREATE TABLE sales_us (amount int, region text NOT NULL, id int NOT NULL);
ALTER TABLE sales ATTACH PARTITION sales_us FOR VALUES IN ('us');
INSERT INTO sales VALUES (1, 'eu', 10), (2, 'us', 20)

INSERT INTO sales VALUES (3, 'eu', 30), (4, 'us', 40)

UPDATE sales SET region = 'us' WHERE id = 1

UPDATE sales SET amount = 21 WHERE id = 2;
DELETE FROM sales WHERE id = 3
