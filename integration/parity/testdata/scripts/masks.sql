CREATE TABLE people (
  id serial PRIMARY KEY, secret text,
  cut_text text, cut_short varchar(3), cut_long varchar(9) DEFAULT 'abcdef', cut_bytes bytea, cut_json jsonb, cut_int int, cut_uuid uuid,
  mask_text text, mask_required varchar(2) NOT NULL, mask_default text DEFAULT 'x', mask_int int, mask_mood mood, mask_uuid uuid,
  mask_json jsonb, mask_citext citext, mask_code code, mask_texts text[],
  hash_text text, hash_short varchar(12), hash_required text NOT NULL, hash_default text DEFAULT 'x', hash_int int, hash_uuid uuid,
  v2_text text, v2_padded char(40), both_cut text, both_mask text, both_neither text);
CREATE TABLE logins (mask_name text PRIMARY KEY);
CREATE FUNCTION person(id int, word text) RETURNS void LANGUAGE sql AS $$
  INSERT INTO people SELECT id, word, word, left(word, 3), left(word, 9), convert_to(word, 'UTF8'), to_jsonb(word), 12345, md5(word)::uuid,
    word, 'ab', word, 1, 'ok', md5(word)::uuid, to_jsonb(word), word, left(word, 5), ARRAY[word],
    word, left(word, 12), 'ab', word, 1, md5(word)::uuid, word, left(word, 40), word, word, word
$$;
SELECT person(1, 'abcdef'), person(2, NULL);
INSERT INTO logins VALUES ('ann')

SELECT person(3, ''), person(4, 'é😀é😀'), person(5, 'ab😀'), person(6, NULL), person(7, repeat('é', 33000));
INSERT INTO logins VALUES ('bob')

DELETE FROM people WHERE id = 1;
DELETE FROM logins WHERE mask_name = 'ann'
