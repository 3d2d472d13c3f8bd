CREATE TABLE docs (id int PRIMARY KEY, n int, note text, body text, data bytea, meta jsonb, tags text[]);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL, ALTER meta SET STORAGE EXTERNAL, ALTER tags SET STORAGE EXTERNAL;
INSERT INTO docs SELECT i, 0, NULL, long, long::bytea, to_jsonb(long), ARRAY[long] FROM generate_series(1, 2) i, repeat('x', 2500) long;
CREATE TABLE pages (book text, page int, n int, body text, PRIMARY KEY (book, page));
ALTER TABLE pages ALTER body SET STORAGE EXTERNAL;
INSERT INTO pages VALUES ('it''s', 1, 0, repeat('p', 2500)), ('it''s', 2, 0, repeat('q', 2500)), ('gone', 1, 0, repeat('g', 2500));
CREATE TABLE moved (id int PRIMARY KEY, body text);
ALTER TABLE moved ALTER body SET STORAGE EXTERNAL;
INSERT INTO moved VALUES (1, repeat('m', 2500))

-- A reselect reads the present row, so no row changes in two transactions. Debezium does not wait until a commit
-- is visible; one that is asynchronous is so before it is streamed.
SET LOCAL synchronous_commit = off;
UPDATE docs SET n = 1 WHERE id = 1; UPDATE pages SET n = 1 WHERE page = 2; UPDATE moved SET id = 2

SET LOCAL synchronous_commit = off;
INSERT INTO docs (id, body) VALUES (3, 'small'); UPDATE docs SET n = 7, note = 'later' WHERE id = 3

SET LOCAL synchronous_commit = off;
UPDATE pages SET n = 1 WHERE book = 'gone'; DELETE FROM pages WHERE book = 'gone'

INSERT INTO pages VALUES ('last', 987654321, 0, '')
