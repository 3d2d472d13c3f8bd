CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL, aggregateid varchar(255), type text NOT NULL DEFAULT 'Made',
  payload jsonb, note text, raw bytea, at timestamp, version int DEFAULT 2, slot int, serial bigint NOT NULL DEFAULT 1);
INSERT INTO outbox (id, aggregatetype, aggregateid, payload, note, raw, at, slot)
  VALUES ('00000000-0000-0000-0000-000000000001', 'order', '1', '{"id": 1, "total": 2.50}', 'plain', 'bytes', '2024-01-02 03:04:05.678901', 2);

INSERT INTO outbox (id, aggregatetype, aggregateid, payload, note, raw, slot)
  SELECT ('00000000-0000-0000-0001-' || lpad(n::text, 12, '0'))::uuid, 'order', 'k' || n, p::jsonb, p, convert_to(p, 'UTF8'), nullif(n % 4, 3)
  FROM unnest(ARRAY[
    '{"s": "é\n\"\u00e9 😀", "t": true, "i": -2147483648, "l": 2147483648, "f": 1e2, "g": -0.5, "n": null, "e": [], "o": {}}',
    '{"a": {"b": {"c": [1, 2, null]}}, "list": [{"x": 1, "y": ["p"]}, {"x": 2, "y": ["q", "r"]}, null], "grid": [[1], [], [2, 3]]}',
    '{"a": 1, "b": 2, "a": "again"}', '{}', '{"mixed": [1, "a"]}', '{"numbers": [1, 2.5]}', '{"nulls": [null]}', '{"first": [[], [1]]}',
    '{"huge": 123456789012345678901234567890}', '[{"a": 1}]', '"text"', '7', ' {"space": 1}',
    '{"rows": [[{"a": 1}]], "unlike": [{"a": 1}, {"a": "x"}]}', '{"rows": [[{"a": 1}]]}', '{"fewer": [{"a": 1}, {}]}', '{"holed": [{"a": 1}, {}, null]}',
    '{"deep": [[{"a": 1}], [{"a": 1, "b": 2}]]}'
  ]) WITH ORDINALITY AS payloads (p, n)

INSERT INTO outbox (id, aggregatetype, aggregateid, note, raw) VALUES
  ('00000000-0000-0000-0000-000000000002', 'order', NULL, NULL, NULL), ('00000000-0000-0000-0000-000000000003', 'order', '3', ' ', '');
UPDATE outbox SET type = 'Changed' WHERE aggregateid = '1';
DELETE FROM outbox WHERE aggregateid = '3'

INSERT INTO outbox (id, aggregatetype, aggregateid, payload) VALUES ('00000000-0000-0000-0000-000987654321', 'customer', 'last', '{"last": true}')
